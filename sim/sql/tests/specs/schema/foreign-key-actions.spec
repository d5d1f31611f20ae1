# Each referential action, with the locks that it takes and the rows that it may not see.

setup
{
  CREATE TABLE parent (id int PRIMARY KEY, code text UNIQUE, UNIQUE (id, code));
  CREATE TABLE child (id int PRIMARY KEY, parent_id int REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE, note text);
  CREATE TABLE grandchild (child_id bigint DEFAULT 20 REFERENCES child ON DELETE SET NULL ON UPDATE SET DEFAULT);
  CREATE TABLE tagged (code varchar(5) REFERENCES parent (code) ON UPDATE RESTRICT DEFERRABLE);
  CREATE TABLE paired (id int, code text, FOREIGN KEY (code, id) REFERENCES parent (code, id) MATCH FULL);
  CREATE TABLE tree (id int PRIMARY KEY, up int REFERENCES tree ON DELETE CASCADE);
  INSERT INTO parent VALUES (1, 'a'), (2, 'b');
  INSERT INTO child VALUES (10, 1), (20, 2);
  INSERT INTO grandchild VALUES (10), (20);
  INSERT INTO tagged VALUES ('b');
  INSERT INTO tree SELECT n, nullif(n - 1, 0) FROM generate_series(1, 40) n;
}
teardown { DROP TABLE parent, child, grandchild, tagged, paired, tree; }

session a
step a_delete { DELETE FROM parent WHERE id = 1; }
step a_renumber { UPDATE parent SET id = 5 WHERE id = 1; }
step a_default { UPDATE child SET id = 11 WHERE id = 10; }
step a_lose_default { UPDATE child SET id = 21 WHERE id = 20; }
step a_restrict { BEGIN; SET CONSTRAINTS ALL DEFERRED; UPDATE parent SET code = 'c' WHERE id = 2; }
step a_replace { BEGIN; SET CONSTRAINTS tagged_code_fkey DEFERRED; DELETE FROM parent WHERE id = 2; INSERT INTO parent VALUES (3, 'b'); }
step a_not_deferrable { BEGIN; SET CONSTRAINTS child_parent_id_fkey DEFERRED; }
step a_partial { INSERT INTO paired VALUES (1, 'a'), (NULL, NULL); INSERT INTO paired VALUES (1, NULL); }
step a_tree { DELETE FROM tree WHERE id = 2; SELECT count(*) FROM tree; }
step a_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM child; }
step a_end { COMMIT; }
step a_read { SELECT * FROM child ORDER BY 1; SELECT * FROM grandchild ORDER BY 1; }

session b
step b_edit { BEGIN; UPDATE child SET note = 'x' WHERE id = 10; }
step b_move { BEGIN; UPDATE child SET parent_id = 2 WHERE id = 10; }
step b_add { BEGIN; INSERT INTO child VALUES (30, 1); }
step b_end { COMMIT; }

permutation a_renumber a_default a_lose_default a_read
permutation a_restrict a_end a_replace a_end a_not_deferrable a_end a_read
permutation a_partial a_tree
permutation b_edit a_delete b_end a_read
permutation b_move a_delete b_end a_read
permutation b_add a_delete b_end a_read
permutation a_snapshot b_add b_end a_delete a_end
