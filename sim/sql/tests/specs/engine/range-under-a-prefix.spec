# A range under an equal prefix is read in the order of the index, and the prefix alone in the
# order of the table.

setup { CREATE TABLE t (name text, n bigint, PRIMARY KEY (name, n)); INSERT INTO t VALUES ('a', 2), ('a', 1) }
teardown { DROP TABLE t }

session a
step prefix { SELECT * FROM t WHERE name = 'a' }
step range { DELETE FROM t WHERE name = 'a' AND n >= 0 AND n < 3 RETURNING n }
