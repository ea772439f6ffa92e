-- This writes a few rows for each subscription, and none for any event or delivery.

-- A row of deliveries can now stand for a range of entries. relay.deliveries.delivery says how.
ALTER TABLE deliveries ADD COLUMN span TEXT;
ALTER TABLE deliveries ADD COLUMN count INTEGER NOT NULL DEFAULT 1;
ALTER TABLE deliveries ADD COLUMN count_more INTEGER NOT NULL DEFAULT 0;
ALTER TABLE deliveries RENAME COLUMN spared TO free_attempts;
CREATE INDEX deliveries_ranges ON deliveries (subscription, status) WHERE span IS NOT NULL;

-- The webhook-ids that format 3 gave out, each as the seq and the number that it ends in.
CREATE TABLE webhook_ids (
  subscription INTEGER NOT NULL,
  slice INTEGER NOT NULL, -- the seq, divided by 10,000
  ids TEXT NOT NULL,
  PRIMARY KEY (subscription, slice)
) STRICT, WITHOUT ROWID;
INSERT INTO webhook_ids
SELECT subscription, seq / 10000, json_group_object(CAST(seq AS TEXT), id)
FROM deliveries WHERE named_by_id AND seq IS NOT NULL GROUP BY 1, 2;
-- Dropping it would write every row again, which could spend a day's quota.
ALTER TABLE deliveries RENAME COLUMN named_by_id TO unused;

-- Entries that died untried were only a number. They become one record.
INSERT INTO deliveries
  (id, subscription, app, log, status, next_at, unused, outcome_at, last_error, span, count)
SELECT
  (SELECT max(last_delivery, coalesce((SELECT max(id) FROM deliveries), 0)) FROM meta)
    + row_number() OVER (ORDER BY id),
  id, app, iif(topic GLOB 'slack/*', 'bell', 'event'), 'dead', 0, 0, died_at,
  iif(state = 'revoked', 'revoked', iif(last_error GLOB 'expired*', last_error, 'expired')),
  json_array(0, cursor, json('[[], null, []]')), dropped
FROM subscriptions WHERE dropped > 0;

-- relay.deliveries.dispatcher says what this holds. A subscription that was idle goes on listening.
-- Any other begins as due, so that the first alarm looks at its backlog.
CREATE TABLE dispatch (log TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT, WITHOUT ROWID;
WITH registered AS (
  SELECT id, app, topic, due_at, iif(topic GLOB 'slack/*', 'bell', 'event') AS log,
    state = 'active' AND due_at IS NOT 0 AS is_idle
  FROM subscriptions WHERE state != 'revoked')
INSERT INTO dispatch
SELECT log, json_object(
  'through', iif(log = 'bell', 0, (SELECT dispatched_through FROM meta)),
  'scopes', json((
    SELECT json_group_object(holders.id, scope -> iif(log = 'bell', 'channels', 'sources'))
    FROM holders WHERE scope IS NOT NULL AND holders.id IN (SELECT app FROM subscriptions))),
  'subscriptions', json_group_array(
    json_array(id, app, topic, json(iif(is_idle, 'true', 'false')), iif(is_idle, due_at, 0), NULL)))
FROM registered GROUP BY log;
ALTER TABLE meta DROP COLUMN dispatched_through;

ALTER TABLE subscriptions ADD COLUMN format TEXT NOT NULL DEFAULT 'relay';
ALTER TABLE subscriptions ADD COLUMN headers TEXT NOT NULL DEFAULT '[]';
ALTER TABLE subscriptions ADD COLUMN uncounted INTEGER NOT NULL DEFAULT 0;
-- The lowest seq among its attempts whose answers are kept.
ALTER TABLE subscriptions ADD COLUMN quoted_from INTEGER;
UPDATE subscriptions SET
  format = iif(original, 'original', 'relay'),
  dead = dead + dropped,
  death_announced_at = iif(died_at - death_announced_at > 3600000, died_at, death_announced_at),
  quoted_from = (SELECT min(value ->> 1) FROM json_each(attempts) WHERE value ->> 5 IS NOT NULL);

DROP INDEX subscriptions_by_topic;
DROP INDEX subscriptions_due;
DROP INDEX subscriptions_troubled;
ALTER TABLE subscriptions DROP COLUMN original;
ALTER TABLE subscriptions DROP COLUMN troubled;
ALTER TABLE subscriptions DROP COLUMN died_at;
ALTER TABLE subscriptions DROP COLUMN due_at;
ALTER TABLE subscriptions DROP COLUMN dropped;
ALTER TABLE subscriptions DROP COLUMN backlog;
ALTER TABLE subscriptions DROP COLUMN counted;
ALTER TABLE subscriptions DROP COLUMN reached;
CREATE INDEX subscriptions_quoting ON subscriptions (topic GLOB 'slack/*', quoted_from)
WHERE quoted_from IS NOT NULL;
CREATE INDEX subscriptions_stuck ON subscriptions (id)
WHERE state IN ('failing', 'disabled') OR (state = 'paused' AND pending > 0);
CREATE INDEX subscriptions_by_death ON subscriptions (death_announced_at)
WHERE death_announced_at > 0;

-- A job now walks the rows of one status.
ALTER TABLE jobs RENAME TO old_jobs;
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
INSERT INTO jobs (verb, app, subscription, status, asked_at, last_delivery, passed_at, passed_id)
SELECT iif(verb = 'hasten', 'expedite', iif(verb = 'clear', 'remove', verb)), app, subscription,
  value, asked_at, 9007199254740990, -1, 0
FROM old_jobs, json_each(CASE verb
  WHEN 'clear' THEN '["dead"]'
  WHEN 'retry' THEN '["pending", "dead"]'
  WHEN 'remove' THEN '["pending", "dead"]'
  ELSE '["pending"]' END);
DROP TABLE old_jobs;
-- Format 3's successes, of which there can be too many to delete at once.
INSERT INTO jobs (verb, app, subscription, status, asked_at, last_delivery, passed_at, passed_id)
SELECT 'remove', '', 0, 'done', 9007199254740990, 9007199254740990, -1, 0
WHERE EXISTS (SELECT 1 FROM deliveries WHERE status = 'done');

-- The budget. Today's rows are now counted by pool, and all so far are in the shared one.
UPDATE meta SET usage = json_object(
  'day', coalesce(usage ->> 'day', 0),
  'writes', json_object('', json(coalesce(usage -> 'written', '{}'))),
  'reads', json_object('', json(coalesce(usage -> 'read', '{}'))));
ALTER TABLE meta ADD COLUMN alerts TEXT NOT NULL DEFAULT '{}'; -- how many were stored today
ALTER TABLE meta ADD COLUMN weighed_through INTEGER NOT NULL DEFAULT 0; -- of events, for holdings
CREATE TABLE holdings (source TEXT PRIMARY KEY, bytes INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE write_probe (filler BLOB NOT NULL) STRICT;

-- The last webhook that each hook refused, of those that it verified and of those that it did not.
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
