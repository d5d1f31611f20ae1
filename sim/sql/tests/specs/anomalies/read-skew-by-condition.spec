# G-single through conditions. One query is answered from before an update and one from after it.

setup { CREATE TABLE stock (item int PRIMARY KEY, units int NOT NULL); }
setup { INSERT INTO stock VALUES (1, 100), (2, 200); }
teardown { DROP TABLE stock; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_first { SELECT * FROM stock WHERE units >= 100; }
step a_second { SELECT 'ANOMALY' AS seen FROM stock WHERE units < 100; }
step a_end { COMMIT; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_lower { UPDATE stock SET units = 60 WHERE item = 1; }
step b_end { COMMIT; }

permutation a_rc b_rc a_first b_lower b_end a_second a_end
permutation a_rr b_rr a_first b_lower b_end a_second a_end
permutation a_ser b_ser a_first b_lower b_end a_second a_end
