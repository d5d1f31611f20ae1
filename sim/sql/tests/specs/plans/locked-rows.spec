# Which rows a locking subquery reaches. Each step locks some jobs, and the next lists the rest.

setup
{
  CREATE TABLE jobs (id int PRIMARY KEY, lane int);
  CREATE TABLE lanes (id int PRIMARY KEY);
  CREATE TABLE nothing (id int PRIMARY KEY);
  INSERT INTO jobs VALUES (1, 1), (2, 1), (3, 2);
  INSERT INTO lanes VALUES (1), (2);
}
teardown { DROP TABLE jobs, lanes, nothing; }

session a
setup { BEGIN; }
step pushed { SELECT id FROM (SELECT * FROM jobs FOR UPDATE) j WHERE lane = 2; }
step derived { SELECT j.id FROM lanes l JOIN (SELECT * FROM jobs FOR UPDATE) j ON j.lane = l.id WHERE l.id = 2; }
step limited { SELECT id FROM (SELECT * FROM jobs ORDER BY id LIMIT 2 FOR UPDATE) j WHERE id = 2; }
step with_query { WITH j AS (SELECT * FROM jobs FOR UPDATE) SELECT id FROM j WHERE id = 2; }
step with_limit { WITH j AS (SELECT * FROM jobs FOR UPDATE) SELECT id FROM j LIMIT 1; }
step empty_target { DELETE FROM nothing WHERE id IN (SELECT id FROM jobs ORDER BY id LIMIT 2 FOR UPDATE); }
step exists { SELECT EXISTS (SELECT 1 FROM jobs FOR UPDATE); }
step inherited { SELECT id FROM (SELECT * FROM jobs ORDER BY id DESC LIMIT 2) j FOR UPDATE; }
step two_clauses { SELECT j.id FROM jobs j, jobs k, lanes l WHERE j.id = 1 AND k.id = 3 AND l.id = 1 FOR KEY SHARE OF j, l FOR UPDATE OF k NOWAIT; }
step lateral { SELECT j.id FROM lanes l, LATERAL (SELECT id FROM jobs WHERE lane = l.id ORDER BY id FETCH FIRST ROW ONLY FOR UPDATE) j; }
step false_filter { SELECT id FROM (SELECT * FROM jobs FOR UPDATE) j WHERE 1 = 0; }
teardown { ROLLBACK; }

session b
step free { SELECT id FROM jobs FOR NO KEY UPDATE SKIP LOCKED; }

permutation pushed free
permutation derived free
permutation limited free
permutation with_query free
permutation with_limit free
permutation empty_target free
permutation exists free
permutation inherited free
permutation two_clauses free
permutation lateral free
permutation false_filter free
