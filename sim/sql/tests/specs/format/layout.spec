# Names, comments, blocks of several lines and statements, warnings, and how tables are laid out.

setup { CREATE TABLE notes (id int PRIMARY KEY, body text, seen boolean, raw bytea); }
setup
{
  SELECT 'only the last result of a setup shows' AS hidden;
  INSERT INTO notes VALUES (1, 'héllo', true, 'ab'), (-20, '1e5', NULL, NULL), (300, '', false, '') RETURNING id
}
teardown { DROP TABLE notes; SELECT 'gone' AS notes }

session "the ""first"" one"   # A comment may follow anything.
setup { SELECT 1 AS one }
step "read all" { SELECT * FROM notes ORDER BY id }
step "step" {
  SELECT body FROM notes WHERE id <> 1 ORDER BY id; -- An SQL comment; and # is no comment here.
  SELECT 'e5' AS starts_with_e, '5e' AS ends_with_e, '1 - 2' AS digits_and_signs WHERE true;
}
step nothing { }
step unused { SELECT 1 }
teardown { COMMIT }

session s$2
step warn { COMMIT; SELECT 1; ROLLBACK; BEGIN; BEGIN; COMMIT }
step fail{SELECT 2;INSERT INTO notes VALUES (1);SELECT 3}
step also_unused { SELECT 1 }

permutation "read all" "step" nothing
  warn "fail" warn
