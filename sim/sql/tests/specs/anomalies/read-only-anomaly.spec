# G2 with two edges. a misses b's write, so it comes before b. c sees b's write but not a's.

setup { CREATE TABLE stock (item int PRIMARY KEY, units int NOT NULL); }
setup { INSERT INTO stock VALUES (1, 100), (2, 200); }
teardown { DROP TABLE stock; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_read { SELECT sum(units) FROM stock; }
step a_write { UPDATE stock SET units = 0 WHERE item = 1; }
step a_end { COMMIT; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_write { UPDATE stock SET units = 205 WHERE item = 2; }
step b_end { COMMIT; }

session c
step c_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step c_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step c_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step c_read { SELECT sum(units) FROM stock; }
step c_end { COMMIT; }

session afterwards
step check { SELECT 'ANOMALY' AS seen FROM stock WHERE units = 0; }

permutation a_rc b_rc c_rc a_read b_write b_end c_read c_end a_write a_end check
permutation a_rr b_rr c_rr a_read b_write b_end c_read c_end a_write a_end check
permutation a_ser b_ser c_ser a_read b_write b_end c_read c_end a_write a_end check
