-- name: share_content
INSERT INTO contents (digest, data) VALUES (:digest, :data) ON CONFLICT DO NOTHING;

-- name: use_contents
-- `rows` is a JSON list of [owner, digest].
INSERT OR IGNORE INTO content_uses (owner, digest) SELECT value ->> 0, value ->> 1 FROM json_each(:rows);
