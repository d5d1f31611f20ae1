# After a wait, a changed row is re-checked against the row that it first joined. EXISTS, NOT EXISTS
# and IN are joins. NOT IN, a subquery under OR and a scalar subquery are evaluated again.

setup
{
  CREATE TABLE teams (id int PRIMARY KEY, is_open boolean);
  CREATE TABLE players (id int PRIMARY KEY, team_id int, score int);
  INSERT INTO teams VALUES (1, true), (2, true), (3, false);
  INSERT INTO players VALUES (1, 1, 0), (2, 9, 0);
}
teardown { DROP TABLE players, teams; }

session a
step move { BEGIN; UPDATE players SET team_id = 2; }
step score { BEGIN; UPDATE players SET score = 5; }
step end { COMMIT; }

session b
step by_in { UPDATE players SET score = score + 1 WHERE team_id IN (SELECT id FROM teams WHERE is_open) RETURNING *; }
step by_grouped_in { DELETE FROM players WHERE team_id IN (SELECT id FROM teams GROUP BY id) RETURNING *; }
step by_exists { SELECT * FROM players p WHERE EXISTS (SELECT 1 FROM teams t WHERE t.id = p.team_id) ORDER BY id FOR UPDATE; }
step by_range { SELECT * FROM players p WHERE EXISTS (SELECT 1 FROM teams t WHERE t.id >= p.team_id + 1) FOR UPDATE; }
step by_nested { DELETE FROM players p WHERE EXISTS (SELECT FROM teams t JOIN teams u ON u.id = t.id WHERE t.id = p.team_id) RETURNING id; }
step by_not_exists { DELETE FROM players p WHERE NOT EXISTS (SELECT 1 FROM teams t WHERE t.id = p.team_id) RETURNING *; }
step by_not_in { DELETE FROM players WHERE team_id NOT IN (SELECT id FROM teams) RETURNING *; }
step by_or { DELETE FROM players WHERE score < 0 OR team_id IN (SELECT id FROM teams) RETURNING *; }
step by_scalar { DELETE FROM players p WHERE (SELECT is_open FROM teams WHERE id = p.team_id) RETURNING *; }
step by_left_join { SELECT p.id, p.team_id, t.id FROM players p LEFT JOIN teams t ON t.id = p.team_id ORDER BY 1 FOR UPDATE OF p; }
step by_subquery { SELECT * FROM (SELECT id, score + 1 AS next FROM players) s WHERE id = 1 FOR NO KEY UPDATE; }

permutation move by_in end
permutation score by_in end
permutation move by_grouped_in end
permutation move by_exists end
permutation score by_exists end
permutation move by_range end
permutation move by_nested end
permutation score by_nested end
permutation move by_not_exists end
permutation move by_not_in end
permutation move by_or end
permutation move by_scalar end
permutation move by_left_join end
permutation score by_subquery end
