-- This writes a row for each 100 bells, and none for any event or delivery.

-- relay.store.slices says what these mean.
CREATE TABLE bell_slices (
  id INTEGER PRIMARY KEY,
  newest INTEGER NOT NULL,
  erased TEXT NOT NULL DEFAULT '{}',
  lines TEXT NOT NULL
) STRICT;

-- No bell's stamp counts as more than 300 s after it arrived, so that will do for `newest`.
WITH RECURSIVE ids (id) AS (
  SELECT seq / 100 FROM (SELECT seq FROM bells ORDER BY seq LIMIT 1)
  UNION ALL
  SELECT id + 1 FROM ids WHERE id < (SELECT max(seq) FROM bells) / 100)
INSERT INTO bell_slices (id, newest, lines)
SELECT
  id,
  (SELECT (at + 300000) * 1000 FROM bells WHERE seq < (id + 1) * 100 ORDER BY seq DESC LIMIT 1),
  (SELECT group_concat(line, '') FROM (
    SELECT seq || char(9) || at || char(9) || channel || char(9)
      || iif(instr(ts, ' '), substr(ts, 1, instr(ts, ' ') - 1), 'message') || char(9)
      || ts || char(9) || json || char(10) AS line
    FROM bells WHERE seq >= id * 100 AND seq < (id + 1) * 100 ORDER BY seq))
FROM ids;

-- Format 4 noted the kinds of erased bells only while more than messages rang.
INSERT INTO bell_slices (id, newest, erased, lines)
SELECT
  (through + 1) / 100,
  0,
  iif(
    through = (SELECT max(value) FROM json_each(erased_bells)),
    erased_bells,
    json_object('message', through, 'edit', through, 'delete', through, 'reaction', through)),
  ''
FROM (SELECT erased_bells, coalesce((SELECT min(seq) - 1 FROM bells), last_bell) AS through FROM meta)
WHERE through > 0
ON CONFLICT (id) DO UPDATE SET erased = excluded.erased;

DROP TABLE bells;
ALTER TABLE meta DROP COLUMN last_bell;
ALTER TABLE meta DROP COLUMN erased_bells;

-- What is known of the import that filled this relay: relay.store.restoration, as JSON.
ALTER TABLE meta ADD COLUMN restoration TEXT NOT NULL DEFAULT '{}';
UPDATE meta SET restoration = json_object(
  'file', import_id, 'records', imported, 'last_id', import_last_id, 'new_ids_after', import_last_id)
WHERE import_id IS NOT NULL;
ALTER TABLE meta DROP COLUMN import_id;
ALTER TABLE meta DROP COLUMN import_last_id;
ALTER TABLE meta DROP COLUMN imported;
