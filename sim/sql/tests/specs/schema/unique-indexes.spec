# Deferrable, partial, expression and NULLS NOT DISTINCT indexes. Only an index on plain columns and all
# rows makes a column a key, whose update blocks FOR KEY SHARE.

setup
{
  CREATE TABLE ranks (id int, rank int, PRIMARY KEY (id) INCLUDE (rank), CONSTRAINT one_each UNIQUE (rank) DEFERRABLE);
  CREATE TABLE names (id int UNIQUE NULLS NOT DISTINCT, name varchar(9), state text);
  CREATE UNIQUE INDEX ON names (lower(name), (id % 2) DESC) WHERE state IN ('new', 'live');
  INSERT INTO ranks VALUES (1, 1), (2, 2);
  INSERT INTO names VALUES (1, 'Ann', 'live'), (NULL, 'Bo', 'old');
}
teardown { DROP TABLE ranks, names; }

session a
step a_swap { UPDATE ranks SET rank = 3 - rank RETURNING *; }
step a_clash { UPDATE ranks SET rank = 2; }
step a_deferred { BEGIN; SET CONSTRAINTS one_each DEFERRED; INSERT INTO ranks VALUES (3, 3); }
step a_arbiter { INSERT INTO ranks VALUES (3, 3) ON CONFLICT DO NOTHING; }
step a_named { INSERT INTO ranks VALUES (1, 7) ON CONFLICT ON CONSTRAINT ranks_pkey DO UPDATE SET (id, rank) = (5, excluded.rank) RETURNING *; }
step a_null { INSERT INTO names VALUES (NULL, 'Cy', 'new'); }
step a_same { INSERT INTO names VALUES (3, 'ANN', 'old'); INSERT INTO names VALUES (5, 'ANN', 'new'); }
step a_infer { INSERT INTO names VALUES (3, 'ANN', 'new') ON CONFLICT ((id % 2), lower(name)) WHERE state = 'new' DO UPDATE SET name = 'it''s' RETURNING *; }
step a_rename { BEGIN; UPDATE names SET name = 'Di' WHERE id = 1; }
step a_end { COMMIT; }

session b
step b_deferred { BEGIN; SET CONSTRAINTS ALL DEFERRED; INSERT INTO ranks VALUES (4, 3); }
step b_key_share { SELECT name FROM names WHERE id = 1 FOR KEY SHARE; }
step b_find { SELECT id FROM names WHERE lower(name) = 'di' AND state = 'live'; }
step b_end { COMMIT; }

permutation a_swap a_clash a_arbiter a_named
permutation a_deferred b_deferred b_end a_end
permutation a_null a_same a_infer
permutation a_rename b_key_share b_find a_end b_find
