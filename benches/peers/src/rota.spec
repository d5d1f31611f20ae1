# Three sessions read a rota and each change their own row of it, in all 1,680 orders.

setup
{
  CREATE TABLE rota (person int PRIMARY KEY, shifts int NOT NULL);
  INSERT INTO rota VALUES (1, 2), (2, 2), (3, 2);
}
teardown { DROP TABLE rota; }

session a
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_read { SELECT sum(shifts) FROM rota; }
step a_write { UPDATE rota SET shifts = shifts - 1 WHERE person = 1; }
step a_end { COMMIT; }

session b
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_read { SELECT shifts FROM rota WHERE person = 1; }
step b_write { UPDATE rota SET shifts = shifts + 1 WHERE person = 2 RETURNING shifts; }
step b_end { COMMIT; }

session c
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step c_read { SELECT person, shifts FROM rota WHERE shifts >= 2 ORDER BY person; }
step c_write { INSERT INTO rota VALUES (4, 1); }
step c_end { COMMIT; }
