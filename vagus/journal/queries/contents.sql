-- name: add_content
-- The update changes nothing. In PostgreSQL it locks the row, so that no other host deletes it before its use is in.
INSERT INTO contents (digest, data) VALUES (:digest, :data)
ON CONFLICT (digest) DO UPDATE SET digest = excluded.digest WHERE false;

-- name: get_content
SELECT data FROM contents WHERE digest = :digest;
