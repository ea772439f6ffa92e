BEGIN TRANSACTION;
CREATE TABLE access_admins (id TEXT PRIMARY KEY, email TEXT NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE bell_slices (
  id INTEGER PRIMARY KEY,
  newest INTEGER NOT NULL,
  erased TEXT NOT NULL DEFAULT '{}',
  lines TEXT NOT NULL
) STRICT;
INSERT INTO "bell_slices" VALUES(0,1798621500000000,'{}','1	1798621200000	C0TEST	message	1798621200.000001	{"channel":"C0TEST","ts":"1798621200.000001"}
2	1798621200000	C0TEST	message	1798621200.000002	{"channel":"C0TEST","ts":"1798621200.000002","thread_ts":"1798621200.000001"}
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
  free_attempts INTEGER NOT NULL DEFAULT 0,
  unused INTEGER NOT NULL,
  outcome_at INTEGER NOT NULL DEFAULT 0,
  last_error TEXT
, span TEXT, count INTEGER NOT NULL DEFAULT 1, count_more INTEGER NOT NULL DEFAULT 0) STRICT;
INSERT INTO "deliveries" VALUES(1,1,'shop','event',3,'pending',0,1798621200000,0,1798880400000,0,NULL,NULL,1,0);
CREATE TABLE dispatch (log TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO "dispatch" VALUES('event','{"through":5,"scopes":{"shop":null,"paused":null},"subscriptions":[[1,"shop","/order",true,1798621200000,null,0],[2,"paused","shop/",true,null,null,0]]}');
CREATE TABLE event_topics (
  topic TEXT NOT NULL,
  event INTEGER NOT NULL,
  PRIMARY KEY (topic, event)
) STRICT, WITHOUT ROWID;
INSERT INTO "event_topics" VALUES('/app',1);
INSERT INTO "event_topics" VALUES('/app',2);
INSERT INTO "event_topics" VALUES('/app.registered',1);
INSERT INTO "event_topics" VALUES('/app.rotated',2);
INSERT INTO "event_topics" VALUES('/order',3);
INSERT INTO "event_topics" VALUES('/order.placed',3);
INSERT INTO "event_topics" VALUES('relay/',1);
INSERT INTO "event_topics" VALUES('relay/',2);
INSERT INTO "event_topics" VALUES('relay/app',1);
INSERT INTO "event_topics" VALUES('relay/app',2);
INSERT INTO "event_topics" VALUES('relay/app.registered',1);
INSERT INTO "event_topics" VALUES('relay/app.registered',5);
INSERT INTO "event_topics" VALUES('relay/app.rotated',2);
INSERT INTO "event_topics" VALUES('relay/subscription.added',6);
INSERT INTO "event_topics" VALUES('relay/subscription.paused',7);
INSERT INTO "event_topics" VALUES('shop/',3);
INSERT INTO "event_topics" VALUES('shop/note',8);
INSERT INTO "event_topics" VALUES('shop/order',3);
INSERT INTO "event_topics" VALUES('shop/order.placed',3);
CREATE TABLE events (
  id INTEGER PRIMARY KEY,
  received_at INTEGER NOT NULL,
  source TEXT NOT NULL,
  kind TEXT NOT NULL,
  dedupe TEXT,
  json TEXT NOT NULL
) STRICT;
INSERT INTO "events" VALUES(1,1798621200000,'relay','app.registered',NULL,'{"id":1,"source":"relay","kind":"app.registered","subject":"shop","summary":"admin registered shop","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(2,1798621200000,'relay','app.rotated',NULL,'{"id":2,"source":"relay","kind":"app.rotated","subject":"shop","summary":"admin rotated shop","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(3,1798621200000,'shop','order.placed','1042','{"id":3,"source":"shop","kind":"order.placed","subject":"注文 1042","summary":"Two","link":"https://example.com/1042","data":{"big":1180591620717411303424},"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":"1042"}');
INSERT INTO "events" VALUES(5,1798621200000,'relay','app.registered',NULL,'{"id":5,"source":"relay","kind":"app.registered","subject":"paused","summary":"admin registered paused","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(6,1798621200000,'relay','subscription.added',NULL,'{"id":6,"source":"relay","kind":"subscription.added","subject":"Subscription 2","summary":"admin added paused''s subscription 2","link":null,"data":{"app":"paused","subscription_id":2},"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(7,1798621200000,'relay','subscription.paused',NULL,'{"id":7,"source":"relay","kind":"subscription.paused","subject":"Subscription 2","summary":"admin paused paused''s subscription 2","link":null,"data":{"app":"paused","subscription_id":2},"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
INSERT INTO "events" VALUES(8,1798621200000,'shop','note',NULL,'{"id":8,"source":"shop","kind":"note","subject":"Order","summary":"Two","link":null,"data":null,"occurred_at":"2026-12-30T09:00:00.000Z","received_at":"2026-12-30T09:00:00.000Z","dedupe":null}');
CREATE TABLE holders (
  id TEXT PRIMARY KEY,
  tier TEXT NOT NULL,
  name TEXT NOT NULL,
  generation INTEGER NOT NULL,
  created_at INTEGER NOT NULL,
  rotations TEXT NOT NULL, -- the times of the last few, newest first, as JSON
  revoked_at INTEGER
, scope TEXT, oauth TEXT) STRICT;
INSERT INTO "holders" VALUES('shop','app','The shop',2,1798621200000,'[1798621200000]',NULL,NULL,NULL);
INSERT INTO "holders" VALUES('ci','agent','ci',1,1798621200000,'[]',NULL,NULL,NULL);
INSERT INTO "holders" VALUES('paused','app','An app',1,1798621200000,'[]',NULL,NULL,NULL);
CREATE TABLE holdings (source TEXT PRIMARY KEY, bytes INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE hook_refusals (
  hook TEXT NOT NULL,
  verified INTEGER NOT NULL,
  status INTEGER NOT NULL,
  reason TEXT NOT NULL,
  at INTEGER NOT NULL,
  announced_at INTEGER NOT NULL,
  failing_since INTEGER NOT NULL, -- the first 401 since a webhook was last accepted, or 0
  PRIMARY KEY (hook, verified)
) STRICT, WITHOUT ROWID;
CREATE TABLE hook_sources (source TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
CREATE TABLE hours (
  hour_of_day INTEGER PRIMARY KEY,
  start INTEGER NOT NULL,
  events INTEGER NOT NULL) STRICT;
INSERT INTO "hours" VALUES(9,1798621200000,3);
CREATE TABLE jobs (
  id INTEGER PRIMARY KEY,
  verb TEXT NOT NULL,
  app TEXT NOT NULL,
  subscription INTEGER NOT NULL, -- 0 for all of the app's
  status TEXT NOT NULL,
  asked_at INTEGER NOT NULL,
  last_delivery INTEGER NOT NULL,
  span TEXT,
  passed_at INTEGER NOT NULL,
  passed_id INTEGER NOT NULL
) STRICT;
CREATE TABLE kinds (
  source TEXT NOT NULL,
  kind TEXT NOT NULL,
  events INTEGER NOT NULL,
  PRIMARY KEY (source, kind)
) STRICT, WITHOUT ROWID;
INSERT INTO "kinds" VALUES('relay','app.registered',1);
INSERT INTO "kinds" VALUES('relay','app.rotated',1);
INSERT INTO "kinds" VALUES('shop','order.placed',1);
CREATE TABLE meta (format INTEGER NOT NULL, epoch TEXT NOT NULL, last_event INTEGER NOT NULL DEFAULT 0, deployed_version TEXT, last_delivery INTEGER NOT NULL DEFAULT 0, counted_through INTEGER NOT NULL DEFAULT 0, deletions INTEGER NOT NULL DEFAULT 0, usage TEXT NOT NULL DEFAULT '{}', slack_rate_limited_at INTEGER NOT NULL DEFAULT 0, pruned_through INTEGER NOT NULL DEFAULT 0, key_epoch TEXT, restoration TEXT NOT NULL DEFAULT '{}', alerts TEXT NOT NULL DEFAULT '{}', weighed_through INTEGER NOT NULL DEFAULT 0, monitors TEXT NOT NULL DEFAULT '{}', slack_notes TEXT NOT NULL DEFAULT '{}') STRICT;
INSERT INTO "meta" VALUES(8,'cd072cd8be6f9f6209c2',4,NULL,2,4,0,'{"day":20817,"writes":{"":{"relay":76}},"reads":{"":{}}}',0,0,NULL,'{}','{}',0,'{}','{}');
CREATE TABLE monitors (
  id TEXT PRIMARY KEY,
  owner TEXT NOT NULL,
  nonce TEXT NOT NULL, -- in its ping URL
  origin TEXT NOT NULL, -- of this relay, for the links in its alerts
  created_at INTEGER NOT NULL,
  state TEXT NOT NULL, -- This and the next follow from `machine`, and spare parsing it.
  wake_at INTEGER,
  machine TEXT NOT NULL, -- relay.monitors.stored says what this holds.
  output_at INTEGER,
  output TEXT -- last, so that reading the others does not touch its pages
) STRICT, WITHOUT ROWID;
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
INSERT INTO "sources" VALUES('relay',2,2,2);
INSERT INTO "sources" VALUES('shop',1,1,3);
CREATE TABLE subscriptions (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  app TEXT NOT NULL,
  topic TEXT NOT NULL,
  url TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  failures INTEGER NOT NULL DEFAULT 0, -- whether its last attempt failed
  pending INTEGER NOT NULL DEFAULT 0,
  dead INTEGER NOT NULL DEFAULT 0, state TEXT NOT NULL DEFAULT 'active', cursor INTEGER NOT NULL DEFAULT 0, failing_since INTEGER NOT NULL DEFAULT 0, probe_at INTEGER NOT NULL DEFAULT 0, outage_announced INTEGER NOT NULL DEFAULT 0, death_announced_at INTEGER NOT NULL DEFAULT 0, last_success_at INTEGER, last_error TEXT, attempts TEXT NOT NULL DEFAULT '[]', format TEXT NOT NULL DEFAULT 'relay', headers TEXT NOT NULL DEFAULT '[]', uncounted INTEGER NOT NULL DEFAULT 0, quoted_from INTEGER, recipient TEXT, bucket_full_at INTEGER NOT NULL DEFAULT 0, not_before INTEGER NOT NULL DEFAULT 0,
  UNIQUE (app, topic, url)
) STRICT;
INSERT INTO "subscriptions" VALUES(1,'shop','/order','https://hooks.example.com/in',1798621200000,0,1,0,'active',4,0,0,0,0,NULL,NULL,'[]','relay','[]',0,NULL,NULL,0,0);
INSERT INTO "subscriptions" VALUES(2,'paused','shop/','https://hooks.example.com',1798621200000,0,0,0,'paused',6,0,0,0,0,NULL,NULL,'[]','relay','[]',0,NULL,NULL,0,0);
CREATE TABLE webhook_ids (
  subscription INTEGER NOT NULL,
  slice INTEGER NOT NULL, -- the seq, divided by 10,000
  ids TEXT NOT NULL,
  PRIMARY KEY (subscription, slice)
) STRICT, WITHOUT ROWID;
INSERT INTO "webhook_ids" VALUES(1,0,'{"3":1}');
CREATE TABLE write_probe (filler BLOB NOT NULL) STRICT;
CREATE UNIQUE INDEX events_by_dedupe ON events (source, dedupe) WHERE dedupe IS NOT NULL;
CREATE INDEX sources_by_activity ON sources (last_event);
CREATE INDEX kinds_by_count ON kinds (source, events DESC, kind);
CREATE INDEX deliveries_due ON deliveries (subscription, next_at) WHERE status = 'pending';
CREATE INDEX deliveries_by_entry ON deliveries (log, seq);
CREATE INDEX deliveries_by_status ON deliveries (status, outcome_at, id);
CREATE INDEX deliveries_by_app ON deliveries (app, status, outcome_at, id);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);
CREATE INDEX sent_forms_by_expiry ON sent_forms (expires_at);
CREATE INDEX deliveries_ranges ON deliveries (subscription, status) WHERE span IS NOT NULL;
CREATE INDEX subscriptions_quoting ON subscriptions (topic GLOB 'slack/*', quoted_from)
WHERE quoted_from IS NOT NULL;
CREATE INDEX subscriptions_stuck ON subscriptions (id)
WHERE state IN ('failing', 'disabled') OR (state = 'paused' AND pending > 0);
CREATE INDEX subscriptions_by_death ON subscriptions (death_announced_at)
WHERE death_announced_at > 0;
CREATE INDEX subscriptions_notifying ON subscriptions (id) WHERE recipient IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('subscriptions',2);
COMMIT;
