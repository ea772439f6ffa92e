-- This writes no row but the index's own.

-- A notification is a subscription with a recipient. relay.deliveries.destination says what that
-- holds, and relay.deliveries.notifications.pace what the two times are.
ALTER TABLE subscriptions ADD COLUMN recipient TEXT;
ALTER TABLE subscriptions ADD COLUMN bucket_full_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE subscriptions ADD COLUMN not_before INTEGER NOT NULL DEFAULT 0;
CREATE INDEX subscriptions_notifying ON subscriptions (id) WHERE recipient IS NOT NULL;
