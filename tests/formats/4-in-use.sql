BEGIN TRANSACTION;
CREATE TABLE access_admins (id TEXT PRIMARY KEY, email TEXT NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE bells (
  seq INTEGER PRIMARY KEY,
  at INTEGER NOT NULL,
  channel TEXT NOT NULL,
  ts TEXT NOT NULL,
  json TEXT NOT NULL
) STRICT;
INSERT INTO "bells" VALUES(97,1798628401000,'C0TEST','1798628401.000001','{"channel":"C0TEST","ts":"1798628401.000001"}');
INSERT INTO "bells" VALUES(98,1798628401000,'C0TEST','edit 1798628401.000001 1798628401.000002','{"channel":"C0TEST","ts":"1798628401.000001","kind":"edit","event_ts":"1798628401.000003"}');
INSERT INTO "bells" VALUES(99,1798628401000,'C0TEST','delete 1798628401.000001','{"channel":"C0TEST","ts":"1798628401.000001","kind":"delete","event_ts":"1798628401.000004"}');
INSERT INTO "bells" VALUES(100,1798628401000,'C0TEST','reaction 1798628401.000001 1798628401.000005 U0ONE 笑 False','{"channel":"C0TEST","ts":"1798628401.000001","reaction":"笑","user":"U0ONE","removed":false,"kind":"reaction","event_ts":"1798628401.000005"}');
INSERT INTO "bells" VALUES(101,1798628461000,'C0OTHER','1798628461.000001','{"channel":"C0OTHER","ts":"1798628461.000001"}');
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
INSERT INTO "deliveries" VALUES(1,2,'shop','event',6,'pending',2,1798628775343,0,0,1798628466244,'HTTP 503');
INSERT INTO "deliveries" VALUES(2,2,'shop','event',7,'pending',2,1798628780730,0,0,1798628466433,'HTTP 503');
CREATE TABLE event_topics (
  topic TEXT NOT NULL,
  event INTEGER NOT NULL,
  PRIMARY KEY (topic, event)
) STRICT, WITHOUT ROWID;
INSERT INTO "event_topics" VALUES('relay/app.registered',1);
INSERT INTO "event_topics" VALUES('relay/app.registered',4);
INSERT INTO "event_topics" VALUES('relay/subscription.added',2);
INSERT INTO "event_topics" VALUES('relay/subscription.added',5);
INSERT INTO "event_topics" VALUES('relay/subscription.paused',3);
INSERT INTO "event_topics" VALUES('shop/order.placed',6);
INSERT INTO "event_topics" VALUES('shop/order.placed',7);
CREATE TABLE events (
  id INTEGER PRIMARY KEY,
  received_at INTEGER NOT NULL,
  source TEXT NOT NULL,
  kind TEXT NOT NULL,
  dedupe TEXT,
  json TEXT NOT NULL
) STRICT;
INSERT INTO "events" VALUES(1,1798628401000,'relay','app.registered',NULL,'{"id":1,"source":"relay","kind":"app.registered","subject":"bot","summary":"admin registered bot","link":null,"data":null,"occurred_at":"2026-12-30T11:00:01.000Z","received_at":"2026-12-30T11:00:01.000Z","dedupe":null}');
INSERT INTO "events" VALUES(2,1798628401000,'relay','subscription.added',NULL,'{"id":2,"source":"relay","kind":"subscription.added","subject":"Subscription 1","summary":"admin added bot''s subscription 1","link":null,"data":{"app":"bot","subscription_id":1},"occurred_at":"2026-12-30T11:00:01.000Z","received_at":"2026-12-30T11:00:01.000Z","dedupe":null}');
INSERT INTO "events" VALUES(3,1798628401000,'relay','subscription.paused',NULL,'{"id":3,"source":"relay","kind":"subscription.paused","subject":"Subscription 1","summary":"admin paused bot''s subscription 1","link":null,"data":{"app":"bot","subscription_id":1},"occurred_at":"2026-12-30T11:00:01.000Z","received_at":"2026-12-30T11:00:01.000Z","dedupe":null}');
INSERT INTO "events" VALUES(4,1798628401000,'relay','app.registered',NULL,'{"id":4,"source":"relay","kind":"app.registered","subject":"shop","summary":"admin registered shop","link":null,"data":null,"occurred_at":"2026-12-30T11:00:01.000Z","received_at":"2026-12-30T11:00:01.000Z","dedupe":null}');
INSERT INTO "events" VALUES(5,1798628401000,'relay','subscription.added',NULL,'{"id":5,"source":"relay","kind":"subscription.added","subject":"Subscription 2","summary":"admin added shop''s subscription 2","link":null,"data":{"app":"shop","subscription_id":2},"occurred_at":"2026-12-30T11:00:01.000Z","received_at":"2026-12-30T11:00:01.000Z","dedupe":null}');
INSERT INTO "events" VALUES(6,1798628461000,'shop','order.placed',NULL,'{"id":6,"source":"shop","kind":"order.placed","subject":"First","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:01:01.000Z","received_at":"2026-12-30T11:01:01.000Z","dedupe":null}');
INSERT INTO "events" VALUES(7,1798628461000,'shop','order.placed',NULL,'{"id":7,"source":"shop","kind":"order.placed","subject":"Second","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T11:01:01.000Z","received_at":"2026-12-30T11:01:01.000Z","dedupe":null}');
CREATE TABLE holders (
  id TEXT PRIMARY KEY,
  tier TEXT NOT NULL,
  name TEXT NOT NULL,
  generation INTEGER NOT NULL,
  created_at INTEGER NOT NULL,
  rotations TEXT NOT NULL, -- the times of the last few, newest first, as JSON
  revoked_at INTEGER
, scope TEXT) STRICT;
INSERT INTO "holders" VALUES('bot','app','An app',1,1798628401000,'[]',NULL,NULL);
INSERT INTO "holders" VALUES('shop','app','An app',1,1798628401000,'[]',NULL,NULL);
CREATE TABLE hook_sources (source TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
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
CREATE TABLE meta (format INTEGER NOT NULL, epoch TEXT NOT NULL, last_bell INTEGER NOT NULL DEFAULT 0, last_event INTEGER NOT NULL DEFAULT 0, deployed_version TEXT, last_delivery INTEGER NOT NULL DEFAULT 0, counted_through INTEGER NOT NULL DEFAULT 0, dispatched_through INTEGER NOT NULL DEFAULT 0, deletions INTEGER NOT NULL DEFAULT 0, usage TEXT NOT NULL DEFAULT '{}', erased_bells TEXT NOT NULL DEFAULT '{}', slack_rate_limited_at INTEGER NOT NULL DEFAULT 0, pruned_through INTEGER NOT NULL DEFAULT 0, key_epoch TEXT, import_id TEXT, import_last_id INTEGER NOT NULL DEFAULT 0, imported INTEGER NOT NULL DEFAULT 0) STRICT;
INSERT INTO "meta" VALUES(4,'cd072cd8be6f9f6209c2',96,0,NULL,0,0,0,0,'{"day":20817,"next_batch_at":0,"written":{"slack":256,"admin":64,"relay":64},"read":{"relay":3200},"added":{},"fanned_out":{}}','{"delete":94,"reaction":93,"edit":95,"message":96}',0,0,NULL,NULL,0,0);
CREATE TABLE payloads (
  event INTEGER PRIMARY KEY,
  received_at INTEGER NOT NULL,
  about TEXT NOT NULL, -- the event's `payload`, as JSON
  headers TEXT NOT NULL,
  body BLOB NOT NULL -- last, so that reading the others does not touch its pages
) STRICT;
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
INSERT INTO "sessions" VALUES('9451eae95f361d768724ea756664b243',1801220471000,NULL);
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
INSERT INTO "subscriptions" VALUES(1,'bot','slack/','https://hooks.example.com/200/bot',1798628401000,0,0,0,'paused',96,96,96,0,0,9007199254740990,0,0,0,0,0,NULL,NULL,0,'[]',0);
INSERT INTO "subscriptions" VALUES(2,'shop','shop/','https://hooks.example.com/503',1798628401000,2,2,0,'active',7,7,7,0,0,1798628775343,0,0,0,0,0,NULL,'HTTP 503',0,'[[1798628466433,7,503,"HTTP 503",21,"{\"type\":\"event\",\"seq\":7,\"event\":{\"id\":7,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Second\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T11:01:01.000Z\",\"received_at\":\"2026-12-30T11:01:01.000Z\",\"dedupe\":null,\"payload\":null}}",1798628466433,2,2,false],[1798628466244,6,503,"HTTP 503",21,"{\"type\":\"event\",\"seq\":6,\"event\":{\"id\":6,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"First\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T11:01:01.000Z\",\"received_at\":\"2026-12-30T11:01:01.000Z\",\"dedupe\":null,\"payload\":null}}",1798628466244,1,2,false],[1798628461021,7,503,"HTTP 503",21,"{\"type\":\"event\",\"seq\":7,\"event\":{\"id\":7,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"Second\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T11:01:01.000Z\",\"received_at\":\"2026-12-30T11:01:01.000Z\",\"dedupe\":null,\"payload\":null}}",1798628461021,null,1,false],[1798628461021,6,503,"HTTP 503",21,"{\"type\":\"event\",\"seq\":6,\"event\":{\"id\":6,\"source\":\"shop\",\"kind\":\"order.placed\",\"subject\":\"First\",\"summary\":\"Two\",\"link\":null,\"data\":null,\"occurred_at\":\"2026-12-30T11:01:01.000Z\",\"received_at\":\"2026-12-30T11:01:01.000Z\",\"dedupe\":null,\"payload\":null}}",1798628461021,null,1,false]]',0);
CREATE UNIQUE INDEX bells_by_message ON bells (channel, ts);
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
INSERT INTO "sqlite_sequence" VALUES('subscriptions',2);
COMMIT;
