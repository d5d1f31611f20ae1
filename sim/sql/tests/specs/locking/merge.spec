# After a wait, MERGE chooses its clause again. A target that was deleted, or no longer joins, counts
# as not matched.

setup
{
  CREATE TABLE stock (item int PRIMARY KEY, count int);
  CREATE TABLE delta (item int, change int);
  INSERT INTO stock VALUES (1, 5), (2, 1);
  INSERT INTO delta VALUES (1, -2), (3, 4);
}
teardown { DROP TABLE stock, delta; }

session a
step a_lower { BEGIN; UPDATE stock SET count = 2 WHERE item = 1; }
step a_move { BEGIN; UPDATE stock SET item = 9 WHERE item = 1; }
step a_delete { BEGIN; DELETE FROM stock WHERE item = 1; }
step a_repeat { INSERT INTO delta VALUES (1, 1); }
step a_end { COMMIT; }

session b
step b_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_merge
{
  MERGE INTO stock s USING delta d ON s.item = d.item
  WHEN MATCHED AND s.count + d.change = 0 THEN DELETE
  WHEN MATCHED THEN UPDATE SET count = s.count + d.change
  WHEN NOT MATCHED AND d.change = 0 THEN DO NOTHING
  WHEN NOT MATCHED THEN INSERT (count, item) VALUES (d.change, d.item);
}
step b_unreachable { MERGE INTO stock USING delta ON true WHEN MATCHED THEN DELETE WHEN MATCHED THEN DO NOTHING; }
step b_hidden { MERGE INTO stock s USING delta d ON false WHEN NOT MATCHED THEN INSERT VALUES (s.item, 1); }
step b_end { COMMIT; }
step b_read { SELECT * FROM stock ORDER BY item; }

permutation a_lower b_merge a_end b_read
permutation a_move b_merge a_end b_read
permutation a_delete b_merge a_end b_read
permutation a_delete b_repeatable b_merge a_end b_end
permutation a_repeat b_merge b_unreachable b_hidden
