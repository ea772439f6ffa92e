-- For a person who was registered by approving an OAuth client: an OAuthGrant, as JSON.
ALTER TABLE holders ADD COLUMN oauth TEXT;
