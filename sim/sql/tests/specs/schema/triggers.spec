# BEFORE and statement-level triggers, and the PL/pgSQL that their functions may use.

setup
{
  CREATE TABLE docs (id int PRIMARY KEY, body text, version int DEFAULT 0, size int GENERATED ALWAYS AS (length(body)) STORED);
  CREATE TABLE audit (id serial, what text);
  CREATE FUNCTION stamp() RETURNS trigger AS $$
  BEGIN
    IF TG_OP = 'DELETE' THEN
      IF OLD.body = 'keep' THEN RETURN NULL; END IF;
      RETURN OLD;
    ELSIF NEW.body = '' THEN
      RAISE EXCEPTION 'document % is empty (100%%)', NEW.id USING ERRCODE = 'check_violation';
    ELSE
      NEW.version := coalesce(OLD.version, 0) + 1;
      NEW.body = lower(NEW.body);
    END IF;
    RETURN NEW;
  END $$ LANGUAGE plpgsql;
  CREATE FUNCTION record() RETURNS trigger LANGUAGE plpgsql AS $$
  BEGIN
    PERFORM 1 FROM docs WHERE id = 2;
    INSERT INTO audit (what) VALUES (TG_WHEN || ' ' || TG_OP || ' ' || TG_TABLE_NAME || ' ' || FOUND);
    RETURN NULL;
  END $$;
  CREATE TRIGGER stamp BEFORE INSERT OR UPDATE OR DELETE ON docs FOR EACH ROW EXECUTE FUNCTION stamp();
  INSERT INTO docs (id, body) VALUES (1, 'One');
  CREATE TRIGGER first BEFORE INSERT OR UPDATE ON docs EXECUTE FUNCTION record();
  CREATE TRIGGER last AFTER INSERT OR UPDATE ON docs FOR EACH STATEMENT EXECUTE FUNCTION record();
}
teardown { DROP TABLE docs, audit; DROP FUNCTION stamp, record; }

session a
step a_edit { BEGIN; UPDATE docs SET body = body || 'A' RETURNING *; }
step a_end { COMMIT; }

session b
step b_edit { UPDATE docs SET body = body || 'B' RETURNING *; }
step b_upsert { INSERT INTO docs (id, body) VALUES (1, 'x'), (2, 'KEEP') ON CONFLICT (id) DO UPDATE SET body = 'Y' RETURNING *; }
step b_empty { UPDATE docs SET body = ''; }
step b_generated { UPDATE docs SET size = 1; }
step b_delete { DELETE FROM docs RETURNING id; }
step b_read { SELECT what FROM audit ORDER BY id; }

permutation a_edit b_edit a_end
permutation b_upsert b_empty b_generated b_delete b_read
