# A trigger with UPDATE OF fires only if SET names its column, and one with WHEN only if that holds.

setup
{
  CREATE TABLE prices (item int PRIMARY KEY, cents int, changes int DEFAULT 0);
  CREATE TABLE labels (item int, label text);
  CREATE FUNCTION count_change() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN NEW.changes = OLD.changes + 1; RAISE NOTICE '% to %', OLD.cents, NEW.cents; RETURN NEW; END $$;
  CREATE TRIGGER counted BEFORE UPDATE OF cents ON prices FOR EACH ROW
    WHEN (OLD.cents IS DISTINCT FROM NEW.cents) EXECUTE FUNCTION count_change();
  INSERT INTO prices VALUES (1, 5);
}
teardown { DROP TABLE prices, labels; DROP FUNCTION count_change; }

session a
step other_column { UPDATE prices SET item = 2; }
step same_value { UPDATE prices SET cents = 5; }
step new_value { UPDATE prices SET cents = NULL; }
step read { SELECT item, changes, label FROM prices LEFT JOIN labels USING (item); }
