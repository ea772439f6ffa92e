BEGIN TRANSACTION;
CREATE TABLE access_admins (id TEXT PRIMARY KEY, email TEXT NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE bell_slices (
  id INTEGER PRIMARY KEY,
  newest INTEGER NOT NULL,
  erased TEXT NOT NULL DEFAULT '{}',
  lines TEXT NOT NULL
) STRICT;
INSERT INTO "bell_slices" VALUES(0,1798628400000006,'{"message":4}','5	1798628400000	C0TEST	message	1798628400.000005	{"channel": "C0TEST", "ts": "1798628400.000005"}
6	1798628400000	C0TEST	message	1798628400.000006	{"channel": "C0TEST", "ts": "1798628400.000006"}
');
CREATE TABLE deliveries (
  id INTEGER PRIMARY KEY,
  subscription INTEGER NOT NULL,
  app TEXT NOT NULL,
  log TEXT NOT NULL,
  seq INTEGER, -- null once its bell is erased
  status TEXT NOT NULL DEFAULT 'pending',
  attempt INTEGER NOT NULL DEFAULT 0, -- how many have had an outcome
  next_at INTEGER NOT NULL,
  spared INTEGER NOT NULL DEFAULT 0,
  named_by_id INTEGER NOT NULL,
  outcome_at INTEGER NOT NULL DEFAULT 0,
  last_error TEXT
) STRICT;
INSERT INTO "deliveries" VALUES(1,6,'picky','event',26,'dead',1,0,0,0,1798621200020,'HTTP 400');
INSERT INTO "deliveries" VALUES(2,5,'down','event',21,'pending',13,1798627708412,12,0,1798627708412,'HTTP 503');
INSERT INTO "deliveries" VALUES(3,5,'down','event',22,'pending',13,1798626578824,12,0,1798626578824,'HTTP 503');
INSERT INTO "deliveries" VALUES(4,5,'down','event',23,'pending',13,1798627116723,12,0,1798627116723,'HTTP 503');
INSERT INTO "deliveries" VALUES(5,5,'down','event',24,'pending',14,1798628359270,14,0,1798628359270,'HTTP 503');
INSERT INTO "deliveries" VALUES(6,5,'down','event',25,'pending',13,1798626089825,13,0,1798626089825,'HTTP 503');
CREATE TABLE event_topics (
  topic TEXT NOT NULL,
  event INTEGER NOT NULL,
  PRIMARY KEY (topic, event)
) STRICT, WITHOUT ROWID;
INSERT INTO "event_topics" VALUES('ci/order.placed',26);
INSERT INTO "event_topics" VALUES('github/pull_request',27);
INSERT INTO "event_topics" VALUES('other/order.placed',33);
INSERT INTO "event_topics" VALUES('other/order.placed',34);
INSERT INTO "event_topics" VALUES('other/order.placed',35);
INSERT INTO "event_topics" VALUES('other/order.placed',36);
INSERT INTO "event_topics" VALUES('other/order.placed',37);
INSERT INTO "event_topics" VALUES('other/order.placed',38);
INSERT INTO "event_topics" VALUES('other/order.placed',39);
INSERT INTO "event_topics" VALUES('other/order.placed',40);
INSERT INTO "event_topics" VALUES('other/order.placed',41);
INSERT INTO "event_topics" VALUES('other/order.placed',42);
INSERT INTO "event_topics" VALUES('other/order.placed',43);
INSERT INTO "event_topics" VALUES('other/order.placed',44);
INSERT INTO "event_topics" VALUES('other/order.placed',45);
INSERT INTO "event_topics" VALUES('other/order.placed',46);
INSERT INTO "event_topics" VALUES('other/order.placed',47);
INSERT INTO "event_topics" VALUES('other/order.placed',48);
INSERT INTO "event_topics" VALUES('other/order.placed',49);
INSERT INTO "event_topics" VALUES('other/order.placed',50);
INSERT INTO "event_topics" VALUES('other/order.placed',51);
INSERT INTO "event_topics" VALUES('other/order.placed',52);
INSERT INTO "event_topics" VALUES('other/order.placed',53);
INSERT INTO "event_topics" VALUES('other/order.placed',54);
INSERT INTO "event_topics" VALUES('other/order.placed',55);
INSERT INTO "event_topics" VALUES('other/order.placed',56);
INSERT INTO "event_topics" VALUES('other/order.placed',57);
INSERT INTO "event_topics" VALUES('other/order.placed',58);
INSERT INTO "event_topics" VALUES('other/order.placed',59);
INSERT INTO "event_topics" VALUES('other/order.placed',60);
INSERT INTO "event_topics" VALUES('other/order.placed',61);
INSERT INTO "event_topics" VALUES('other/order.placed',62);
INSERT INTO "event_topics" VALUES('other/order.placed',63);
INSERT INTO "event_topics" VALUES('other/order.placed',64);
INSERT INTO "event_topics" VALUES('other/order.placed',65);
INSERT INTO "event_topics" VALUES('other/order.placed',66);
INSERT INTO "event_topics" VALUES('other/order.placed',67);
INSERT INTO "event_topics" VALUES('other/order.placed',68);
INSERT INTO "event_topics" VALUES('other/order.placed',69);
INSERT INTO "event_topics" VALUES('other/order.placed',70);
INSERT INTO "event_topics" VALUES('other/order.placed',71);
INSERT INTO "event_topics" VALUES('other/order.placed',72);
INSERT INTO "event_topics" VALUES('relay/app.registered',1);
INSERT INTO "event_topics" VALUES('relay/app.registered',3);
INSERT INTO "event_topics" VALUES('relay/app.registered',5);
INSERT INTO "event_topics" VALUES('relay/app.registered',8);
INSERT INTO "event_topics" VALUES('relay/app.registered',11);
INSERT INTO "event_topics" VALUES('relay/app.registered',13);
INSERT INTO "event_topics" VALUES('relay/app.registered',15);
INSERT INTO "event_topics" VALUES('relay/app.registered',18);
INSERT INTO "event_topics" VALUES('relay/app.revoked',30);
INSERT INTO "event_topics" VALUES('relay/delivery.dead',28);
INSERT INTO "event_topics" VALUES('relay/delivery.dead',32);
INSERT INTO "event_topics" VALUES('relay/subscription.added',2);
INSERT INTO "event_topics" VALUES('relay/subscription.added',4);
INSERT INTO "event_topics" VALUES('relay/subscription.added',6);
INSERT INTO "event_topics" VALUES('relay/subscription.added',9);
INSERT INTO "event_topics" VALUES('relay/subscription.added',12);
INSERT INTO "event_topics" VALUES('relay/subscription.added',14);
INSERT INTO "event_topics" VALUES('relay/subscription.added',16);
INSERT INTO "event_topics" VALUES('relay/subscription.added',19);
INSERT INTO "event_topics" VALUES('relay/subscription.edited',31);
INSERT INTO "event_topics" VALUES('relay/subscription.failing',29);
INSERT INTO "event_topics" VALUES('relay/subscription.paused',7);
INSERT INTO "event_topics" VALUES('relay/subscription.paused',10);
INSERT INTO "event_topics" VALUES('relay/subscription.paused',17);
INSERT INTO "event_topics" VALUES('relay/subscription.paused',20);
INSERT INTO "event_topics" VALUES('shop/order.placed',21);
INSERT INTO "event_topics" VALUES('shop/order.placed',22);
INSERT INTO "event_topics" VALUES('shop/order.placed',23);
INSERT INTO "event_topics" VALUES('shop/order.placed',24);
INSERT INTO "event_topics" VALUES('shop/order.placed',25);
INSERT INTO "event_topics" VALUES('shop/order.placed',73);
CREATE TABLE events (
  id INTEGER PRIMARY KEY,
  received_at INTEGER NOT NULL,
  source TEXT NOT NULL,
  kind TEXT NOT NULL,
  dedupe TEXT,
  json TEXT NOT NULL
) STRICT;
INSERT INTO "events" VALUES(1,1798621200000,'relay','app.registered',NULL,'{"id":1,"source":"relay","kind":"app.registered","subject":"idle","summary":"admin registered idle","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(2,1798621200000,'relay','subscription.added',NULL,'{"id":2,"source":"relay","kind":"subscription.added","subject":"Subscription 1","summary":"admin added idle''s subscription 1","link":null,"data":{"app":"idle","subscription_id":1},"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(3,1798621200000,'relay','app.registered',NULL,'{"id":3,"source":"relay","kind":"app.registered","subject":"quiet","summary":"admin registered quiet","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(4,1798621200000,'relay','subscription.added',NULL,'{"id":4,"source":"relay","kind":"subscription.added","subject":"Subscription 2","summary":"admin added quiet''s subscription 2","link":null,"data":{"app":"quiet","subscription_id":2},"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(5,1798621200000,'relay','app.registered',NULL,'{"id":5,"source":"relay","kind":"app.registered","subject":"paused","summary":"admin registered paused","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(6,1798621200000,'relay','subscription.added',NULL,'{"id":6,"source":"relay","kind":"subscription.added","subject":"Subscription 3","summary":"admin added paused''s subscription 3","link":null,"data":{"app":"paused","subscription_id":3},"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(7,1798621200000,'relay','subscription.paused',NULL,'{"id":7,"source":"relay","kind":"subscription.paused","subject":"Subscription 3","summary":"admin paused paused''s subscription 3","link":null,"data":{"app":"paused","subscription_id":3},"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(8,1798621200000,'relay','app.registered',NULL,'{"id":8,"source":"relay","kind":"app.registered","subject":"bells","summary":"admin registered bells","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(9,1798621200000,'relay','subscription.added',NULL,'{"id":9,"source":"relay","kind":"subscription.added","subject":"Subscription 4","summary":"admin added bells''s subscription 4","link":null,"data":{"app":"bells","subscription_id":4},"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(10,1798621200000,'relay','subscription.paused',NULL,'{"id":10,"source":"relay","kind":"subscription.paused","subject":"Subscription 4","summary":"admin paused bells''s subscription 4","link":null,"data":{"app":"bells","subscription_id":4},"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(11,1798621200000,'relay','app.registered',NULL,'{"id":11,"source":"relay","kind":"app.registered","subject":"down","summary":"admin registered down","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(12,1798621200000,'relay','subscription.added',NULL,'{"id":12,"source":"relay","kind":"subscription.added","subject":"Subscription 5","summary":"admin added down''s subscription 5","link":null,"data":{"app":"down","subscription_id":5},"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(13,1798621200000,'relay','app.registered',NULL,'{"id":13,"source":"relay","kind":"app.registered","subject":"picky","summary":"admin registered picky","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(14,1798621200000,'relay','subscription.added',NULL,'{"id":14,"source":"relay","kind":"subscription.added","subject":"Subscription 6","summary":"admin added picky''s subscription 6","link":null,"data":{"app":"picky","subscription_id":6},"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(15,1798621200000,'relay','app.registered',NULL,'{"id":15,"source":"relay","kind":"app.registered","subject":"gone","summary":"admin registered gone","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(16,1798621200000,'relay','subscription.added',NULL,'{"id":16,"source":"relay","kind":"subscription.added","subject":"Subscription 7","summary":"admin added gone''s subscription 7","link":null,"data":{"app":"gone","subscription_id":7},"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(17,1798621200000,'relay','subscription.paused',NULL,'{"id":17,"source":"relay","kind":"subscription.paused","subject":"Subscription 7","summary":"admin paused gone''s subscription 7","link":null,"data":{"app":"gone","subscription_id":7},"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(18,1798621200000,'relay','app.registered',NULL,'{"id":18,"source":"relay","kind":"app.registered","subject":"hook","summary":"admin registered hook","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(19,1798621200000,'relay','subscription.added',NULL,'{"id":19,"source":"relay","kind":"subscription.added","subject":"Subscription 8","summary":"admin added hook''s subscription 8","link":null,"data":{"app":"hook","subscription_id":8},"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(20,1798621200000,'relay','subscription.paused',NULL,'{"id":20,"source":"relay","kind":"subscription.paused","subject":"Subscription 8","summary":"admin paused hook''s subscription 8","link":null,"data":{"app":"hook","subscription_id":8},"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(21,1798621200000,'shop','order.placed',NULL,'{"id":21,"source":"shop","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(22,1798621200000,'shop','order.placed',NULL,'{"id":22,"source":"shop","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(23,1798621200000,'shop','order.placed',NULL,'{"id":23,"source":"shop","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(24,1798621200000,'shop','order.placed',NULL,'{"id":24,"source":"shop","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(25,1798621200000,'shop','order.placed',NULL,'{"id":25,"source":"shop","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(26,1798621200000,'ci','order.placed',NULL,'{"id":26,"source":"ci","kind":"order.placed","subject":"Refused","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(27,1798621200000,'github','pull_request','d-556190e2','{"id":27,"source":"github","kind":"pull_request","subject":"pull request","summary":"pull request","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":"d-556190e2"}');
INSERT INTO "events" VALUES(28,1798621200020,'relay','delivery.dead',NULL,'{"id":28,"source":"relay","kind":"delivery.dead","subject":"Subscription 6","summary":"picky''s subscription 6 has dead deliveries","link":null,"data":{"app":"picky","subscription_id":6,"state":"active","pending":0,"dead":1,"last_error":"HTTP 400"},"occurred_at":"2026-12-30T09:00:00.020Z","received_at":"2026-12-30T09:00:00.020Z","dedupe":null}');
INSERT INTO "events" VALUES(29,1798621500040,'relay','subscription.failing',NULL,'{"id":29,"source":"relay","kind":"subscription.failing","subject":"Subscription 5","summary":"down''s subscription 5 has been failing for five minutes","link":null,"data":{"app":"down","subscription_id":5,"state":"failing","pending":5,"dead":0,"last_error":"HTTP 503"},"occurred_at":"2026-12-30T09:05:00.040Z","received_at":"2026-12-30T09:05:00.040Z","dedupe":null}');
INSERT INTO "events" VALUES(30,1798628400000,'relay','app.revoked',NULL,'{"id":30,"source":"relay","kind":"app.revoked","subject":"gone","summary":"admin revoked gone","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(31,1798628400000,'relay','subscription.edited',NULL,'{"id":31,"source":"relay","kind":"subscription.edited","subject":"Subscription 4","summary":"admin edited bells''s subscription 4","link":null,"data":{"app":"bells","subscription_id":4},"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(32,1798628400000,'relay','delivery.dead',NULL,'{"id":32,"source":"relay","kind":"delivery.dead","subject":"Subscription 4","summary":"bells''s subscription 4 has dead deliveries","link":null,"data":{"app":"bells","subscription_id":4,"state":"paused","pending":0,"dead":4,"last_error":"expired"},"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(33,1798628400000,'other','order.placed',NULL,'{"id":33,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(34,1798628400000,'other','order.placed',NULL,'{"id":34,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(35,1798628400000,'other','order.placed',NULL,'{"id":35,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(36,1798628400000,'other','order.placed',NULL,'{"id":36,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(37,1798628400000,'other','order.placed',NULL,'{"id":37,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(38,1798628400000,'other','order.placed',NULL,'{"id":38,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(39,1798628400000,'other','order.placed',NULL,'{"id":39,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(40,1798628400000,'other','order.placed',NULL,'{"id":40,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(41,1798628400000,'other','order.placed',NULL,'{"id":41,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(42,1798628400000,'other','order.placed',NULL,'{"id":42,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(43,1798628400000,'other','order.placed',NULL,'{"id":43,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(44,1798628400000,'other','order.placed',NULL,'{"id":44,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(45,1798628400000,'other','order.placed',NULL,'{"id":45,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(46,1798628400000,'other','order.placed',NULL,'{"id":46,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(47,1798628400000,'other','order.placed',NULL,'{"id":47,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(48,1798628400000,'other','order.placed',NULL,'{"id":48,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(49,1798628400000,'other','order.placed',NULL,'{"id":49,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(50,1798628400000,'other','order.placed',NULL,'{"id":50,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(51,1798628400000,'other','order.placed',NULL,'{"id":51,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(52,1798628400000,'other','order.placed',NULL,'{"id":52,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(53,1798628400000,'other','order.placed',NULL,'{"id":53,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(54,1798628400000,'other','order.placed',NULL,'{"id":54,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(55,1798628400000,'other','order.placed',NULL,'{"id":55,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(56,1798628400000,'other','order.placed',NULL,'{"id":56,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(57,1798628400000,'other','order.placed',NULL,'{"id":57,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(58,1798628400000,'other','order.placed',NULL,'{"id":58,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(59,1798628400000,'other','order.placed',NULL,'{"id":59,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(60,1798628400000,'other','order.placed',NULL,'{"id":60,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(61,1798628400000,'other','order.placed',NULL,'{"id":61,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(62,1798628400000,'other','order.placed',NULL,'{"id":62,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(63,1798628400000,'other','order.placed',NULL,'{"id":63,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(64,1798628400000,'other','order.placed',NULL,'{"id":64,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(65,1798628400000,'other','order.placed',NULL,'{"id":65,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(66,1798628400000,'other','order.placed',NULL,'{"id":66,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(67,1798628400000,'other','order.placed',NULL,'{"id":67,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(68,1798628400000,'other','order.placed',NULL,'{"id":68,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(69,1798628400000,'other','order.placed',NULL,'{"id":69,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(70,1798628400000,'other','order.placed',NULL,'{"id":70,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(71,1798628400000,'other','order.placed',NULL,'{"id":71,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(72,1798628400000,'other','order.placed',NULL,'{"id":72,"source":"other","kind":"order.placed","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:00.000Z","received_at":"2026-12-30T11:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(73,1798628401000,'shop','order.placed',NULL,'{"id":73,"source":"shop","kind":"order.placed","subject":"Not yet sent","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:00:01.000Z","received_at":"2026-12-30T11:00:01.000Z","dedupe":null}');
CREATE TABLE holders (
  id TEXT PRIMARY KEY,
  tier TEXT NOT NULL,
  name TEXT NOT NULL,
  generation INTEGER NOT NULL,
  created_at INTEGER NOT NULL,
  rotations TEXT NOT NULL, -- the times of the last few, newest first, as JSON
  revoked_at INTEGER
, scope TEXT) STRICT;
INSERT INTO "holders" VALUES('idle','app','An app',1,1798621200000,'[]',NULL,NULL);
INSERT INTO "holders" VALUES('quiet','app','An app',1,1798621200000,'[]',NULL,NULL);
INSERT INTO "holders" VALUES('paused','app','An app',1,1798621200000,'[]',NULL,NULL);
INSERT INTO "holders" VALUES('bells','app','An app',1,1798621200000,'[]',NULL,NULL);
INSERT INTO "holders" VALUES('down','app','An app',1,1798621200000,'[]',NULL,NULL);
INSERT INTO "holders" VALUES('picky','app','An app',1,1798621200000,'[]',NULL,NULL);
INSERT INTO "holders" VALUES('gone','app','An app',1,1798621200000,'[]',1798628400000,NULL);
INSERT INTO "holders" VALUES('hook','app','An app',1,1798621200000,'[]',NULL,NULL);
CREATE TABLE hook_sources (source TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
INSERT INTO "hook_sources" VALUES('github');
CREATE TABLE hours (
  hour_of_day INTEGER PRIMARY KEY,
  start INTEGER NOT NULL,
  events INTEGER NOT NULL) STRICT;
CREATE TABLE jobs (
  app TEXT NOT NULL,
  subscription INTEGER NOT NULL, -- 0 for all of the app's
  verb TEXT NOT NULL,
  asked_at INTEGER NOT NULL,
  status TEXT NOT NULL,
  outcome_at INTEGER NOT NULL,
  delivery INTEGER NOT NULL,
  PRIMARY KEY (app, subscription, verb)
) STRICT, WITHOUT ROWID;
CREATE TABLE kinds (
  source TEXT NOT NULL,
  kind TEXT NOT NULL,
  events INTEGER NOT NULL,
  PRIMARY KEY (source, kind)
) STRICT, WITHOUT ROWID;
CREATE TABLE meta (format INTEGER NOT NULL, epoch TEXT NOT NULL, last_event INTEGER NOT NULL DEFAULT 0, deployed_version TEXT, last_delivery INTEGER NOT NULL DEFAULT 0, counted_through INTEGER NOT NULL DEFAULT 0, dispatched_through INTEGER NOT NULL DEFAULT 0, deletions INTEGER NOT NULL DEFAULT 0, usage TEXT NOT NULL DEFAULT '{}', slack_rate_limited_at INTEGER NOT NULL DEFAULT 0, pruned_through INTEGER NOT NULL DEFAULT 0, key_epoch TEXT, restoration TEXT NOT NULL DEFAULT '{}') STRICT;
INSERT INTO "meta" VALUES(5,'cd072cd8be6f9f6209c2',0,NULL,0,0,64,0,'{"day":20817,"next_batch_at":0,"written":{"admin":256,"relay":64,"relay/retries/5":448},"read":{"admin":3200},"added":{},"fanned_out":{}}',0,0,NULL,'{}');
CREATE TABLE payloads (
  event INTEGER PRIMARY KEY,
  received_at INTEGER NOT NULL,
  about TEXT NOT NULL, -- the event's `payload`, as JSON
  headers TEXT NOT NULL,
  body BLOB NOT NULL -- last, so that reading the others does not touch its pages
) STRICT;
INSERT INTO "payloads" VALUES(27,1798621200000,'{"content_type":"application/json","bytes":2}','{"x-hub-signature-256":"","accept":"*/*","x-github-delivery":"d-556190e2","x-github-event":"pull_request","content-type":"application/json","user-agent":"python-httpx/0.29.0"}',X'7B7D');
CREATE TABLE pruned (topic TEXT PRIMARY KEY, through INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE sent_forms (
  key TEXT PRIMARY KEY,
  expires_at INTEGER NOT NULL,
  sent_at INTEGER NOT NULL,
  sender TEXT NOT NULL,
  credential TEXT NOT NULL, -- a digest of what the sender showed
  notice TEXT NOT NULL,
  principal TEXT, -- whose new key or token it showed, and which
  generation INTEGER
) STRICT, WITHOUT ROWID;
CREATE TABLE sessions (
  key TEXT PRIMARY KEY,
  expires_at INTEGER NOT NULL,
  email TEXT -- of someone whom Cloudflare Access admitted
) STRICT, WITHOUT ROWID;
CREATE TABLE source_hours (
  source TEXT NOT NULL,
  hour_of_day INTEGER NOT NULL,
  start INTEGER NOT NULL,
  events INTEGER NOT NULL,
  PRIMARY KEY (source, hour_of_day)
) STRICT, WITHOUT ROWID;
CREATE TABLE sources (
  source TEXT PRIMARY KEY,
  events INTEGER NOT NULL,
  kinds INTEGER NOT NULL,
  last_event INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE subscriptions (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  app TEXT NOT NULL,
  topic TEXT NOT NULL,
  url TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  failures INTEGER NOT NULL DEFAULT 0, -- whether its last attempt failed
  pending INTEGER NOT NULL DEFAULT 0,
  dead INTEGER NOT NULL DEFAULT 0, state TEXT NOT NULL DEFAULT 'active', cursor INTEGER NOT NULL DEFAULT 0, reached INTEGER NOT NULL DEFAULT 0, counted INTEGER NOT NULL DEFAULT 0, backlog INTEGER NOT NULL DEFAULT 0, dropped INTEGER NOT NULL DEFAULT 0, due_at INTEGER, failing_since INTEGER NOT NULL DEFAULT 0, probe_at INTEGER NOT NULL DEFAULT 0, outage_announced INTEGER NOT NULL DEFAULT 0, died_at INTEGER NOT NULL DEFAULT 0, death_announced_at INTEGER NOT NULL DEFAULT 0, last_success_at INTEGER, last_error TEXT, troubled INTEGER NOT NULL DEFAULT 0, attempts TEXT NOT NULL DEFAULT '[]', original INTEGER NOT NULL DEFAULT 0,
  UNIQUE (app, topic, url)
) STRICT;
INSERT INTO "subscriptions" VALUES(1,'idle','shop/','https://hooks.example.com/200-idle',1798621200000,0,0,0,'active',27,27,28,0,0,NULL,0,0,0,0,0,1798621200060,NULL,0,'[[1798621200060,25,200,null,20,null,0,null,1,false],[1798621200040,24,200,null,20,null,0,null,1,false],[1798621200040,23,200,null,20,null,0,null,1,false],[1798621200020,21,200,null,20,null,0,null,1,false],[1798621200020,22,200,null,20,null,0,null,1,false]]',0);
INSERT INTO "subscriptions" VALUES(2,'quiet','slack/reaction','https://hooks.example.com/200-quiet',1798621200000,0,0,0,'active',0,0,0,0,0,NULL,0,0,0,0,0,NULL,NULL,0,'[]',0);
INSERT INTO "subscriptions" VALUES(3,'paused','shop/','https://hooks.example.com/200-paused',1798621200000,0,0,0,'paused',6,6,6,0,0,9007199254740990,0,0,0,0,0,NULL,NULL,0,'[]',0);
INSERT INTO "subscriptions" VALUES(4,'bells','slack/message,reaction','https://hooks.example.com/200-bells2',1798621200000,0,0,0,'paused',4,4,4,0,4,9007199254740990,0,1798628400000,0,1798628400000,1798628400000,NULL,'expired',1,'[]',0);
INSERT INTO "subscriptions" VALUES(5,'down','shop/','https://hooks.example.com/503',1798621200000,30,5,0,'failing',25,25,29,0,0,1798629075193,1798621200040,1798629075193,1,0,0,NULL,'HTTP 503',1,'[[1798628359270,24,503,"HTTP 503",21,"{\"type\":\"event\",\"seq\":24,\"event\":{\"id\":24,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798628359270,5,14,false],[1798627708412,21,503,"HTTP 503",21,"{\"type\":\"event\",\"seq\":21,\"event\":{\"id\":21,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798627708412,2,13,false],[1798627116723,23,503,"HTTP 503",21,"{\"type\":\"event\",\"seq\":23,\"event\":{\"id\":23,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798627116723,4,13,false],[1798626578824,22,503,"HTTP 503",21,"{\"type\":\"event\",\"seq\":22,\"event\":{\"id\":22,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798626578824,3,13,false],[1798626089825,25,503,"HTTP 503",21,"{\"type\":\"event\",\"seq\":25,\"event\":{\"id\":25,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798626089825,6,13,false],[1798625645280,24,503,"HTTP 503",21,"{\"type\":\"event\",\"seq\":24,\"event\":{\"id\":24,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798625645280,5,13,false],[1798625241149,21,503,"HTTP 503",20,"{\"type\":\"event\",\"seq\":21,\"event\":{\"id\":21,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798625241149,2,12,false],[1798624873758,23,503,"HTTP 503",20,"{\"type\":\"event\",\"seq\":23,\"event\":{\"id\":23,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798624873758,4,12,false],[1798624539766,22,503,"HTTP 503",20,"{\"type\":\"event\",\"seq\":22,\"event\":{\"id\":22,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798624539766,3,12,false],[1798624236137,25,503,"HTTP 503",20,"{\"type\":\"event\",\"seq\":25,\"event\":{\"id\":25,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798624236137,6,12,false],[1798623960110,24,503,"HTTP 503",20,"{\"type\":\"event\",\"seq\":24,\"event\":{\"id\":24,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798623960110,5,12,false],[1798623709177,21,503,"HTTP 503",20,"{\"type\":\"event\",\"seq\":21,\"event\":{\"id\":21,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798623709177,2,11,false],[1798623481056,23,503,"HTTP 503",20,"{\"type\":\"event\",\"seq\":23,\"event\":{\"id\":23,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798623481056,4,11,false],[1798623273673,22,503,"HTTP 503",20,"{\"type\":\"event\",\"seq\":22,\"event\":{\"id\":22,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798623273673,3,11,false],[1798623085143,25,503,"HTTP 503",20,"{\"type\":\"event\",\"seq\":25,\"event\":{\"id\":25,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798623085143,6,11,false],[1798622913752,24,503,"HTTP 503",20,"{\"type\":\"event\",\"seq\":24,\"event\":{\"id\":24,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798622913752,5,11,false],[1798622757942,21,503,"HTTP 503",20,"{\"type\":\"event\",\"seq\":21,\"event\":{\"id\":21,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798622757942,2,10,false],[1798622616297,23,503,"HTTP 503",20,"{\"type\":\"event\",\"seq\":23,\"event\":{\"id\":23,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798622616297,4,10,false],[1798622487529,22,503,"HTTP 503",20,"{\"type\":\"event\",\"seq\":22,\"event\":{\"id\":22,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798622487529,3,10,false],[1798622370467,25,503,"HTTP 503",20,"{\"type\":\"event\",\"seq\":25,\"event\":{\"id\":25,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Order\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798622370467,6,10,false]]',0);
INSERT INTO "subscriptions" VALUES(6,'picky','ci/','https://hooks.example.com/400',1798621200000,1,0,1,'active',27,27,27,0,0,NULL,0,0,0,1798621200020,1798621200020,NULL,'HTTP 400',1,'[[1798621200020,26,400,"HTTP 400",20,"{\"type\":\"event\",\"seq\":26,\"event\":{\"id\":26,\"source\":\"ci\",\"kind\":\"order.placed\",\"subject\":\"Refused\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T09:00:00.000Z\",\"received_at\":\"2026-12-30T09:00:00.000Z\",\"dedupe\":null,\"payload\":null}}",1798621200020,null,1,false]]',0);
INSERT INTO "subscriptions" VALUES(7,'gone','shop/','https://hooks.example.com/200-gone',1798621200000,0,0,0,'revoked',16,16,16,0,5,NULL,0,0,0,1798628400000,1798628400000,NULL,NULL,0,'[]',0);
INSERT INTO "subscriptions" VALUES(8,'hook','github/','https://hooks.example.com/200-hook',1798621200000,0,0,0,'paused',19,19,19,0,0,9007199254740990,0,0,0,0,0,NULL,NULL,0,'[]',1);
CREATE UNIQUE INDEX events_by_dedupe ON events (source, dedupe) WHERE dedupe IS NOT NULL;
CREATE INDEX sources_by_activity ON sources (last_event);
CREATE INDEX kinds_by_count ON kinds (source, events DESC, kind);
CREATE INDEX subscriptions_by_topic ON subscriptions (topic);
CREATE INDEX deliveries_due ON deliveries (subscription, next_at) WHERE status = 'pending';
CREATE INDEX deliveries_by_entry ON deliveries (log, seq);
CREATE INDEX deliveries_by_status ON deliveries (status, outcome_at, id);
CREATE INDEX deliveries_by_app ON deliveries (app, status, outcome_at, id);
CREATE INDEX subscriptions_due ON subscriptions (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX subscriptions_troubled ON subscriptions (troubled) WHERE troubled = 1;
CREATE INDEX sessions_by_expiry ON sessions (expires_at);
CREATE INDEX sent_forms_by_expiry ON sent_forms (expires_at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('subscriptions',8);
COMMIT;
