-- This writes no row for any subscription, event or delivery.

-- A notification is a subscription with a recipient. relay.deliveries.destination says what that
-- holds, and relay.deliveries.notifications.pace what the two times are.
ALTER TABLE subscriptions ADD COLUMN recipient TEXT;
ALTER TABLE subscriptions ADD COLUMN bucket_full_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE subscriptions ADD COLUMN not_before INTEGER NOT NULL DEFAULT 0;
CREATE INDEX subscriptions_notifying ON subscriptions (id) WHERE recipient IS NOT NULL;

-- It has no index, so that a ping writes one row. There are at most 200 rows to scan.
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
-- The summary that relay.monitors.table keeps.
ALTER TABLE meta ADD COLUMN monitors TEXT NOT NULL DEFAULT '{}';

-- What relay.store.slack_notes remembers of the Slack app.
ALTER TABLE meta ADD COLUMN slack_notes TEXT NOT NULL DEFAULT '{}';
