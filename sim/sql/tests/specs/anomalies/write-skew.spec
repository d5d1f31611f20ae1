# G2-item. Each transaction checks the total and takes from its own row, and the total goes negative.

setup { CREATE TABLE stock (item int PRIMARY KEY, units int NOT NULL); }
setup { INSERT INTO stock VALUES (1, 100), (2, 200); }
teardown { DROP TABLE stock; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_take { UPDATE stock SET units = units - 200 WHERE item = 1 AND (SELECT sum(units) FROM stock) >= 200; }
step a_end { COMMIT; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_take { UPDATE stock SET units = units - 200 WHERE item = 2 AND (SELECT sum(units) FROM stock) >= 200; }
step b_end { COMMIT; }

session afterwards
step check { SELECT 'ANOMALY' AS seen WHERE (SELECT sum(units) FROM stock) < 0; }

permutation a_rc b_rc a_take b_take a_end b_end check
permutation a_rr b_rr a_take b_take a_end b_end check
permutation a_ser b_ser a_take b_take a_end b_end check
