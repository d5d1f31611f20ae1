# The setup is the output of `pg_dump --schema-only`, less its comments and its lines for psql.

setup
{
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA billing;
ALTER SCHEMA billing OWNER TO postgres;
CREATE EXTENSION IF NOT EXISTS pgcrypto WITH SCHEMA public;
COMMENT ON EXTENSION pgcrypto IS 'cryptographic functions';
CREATE TYPE billing.invoice_state AS ENUM (
    'draft',
    'sent',
    'paid'
);
ALTER TYPE billing.invoice_state OWNER TO postgres;
CREATE FUNCTION public.touch() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN NEW.updated_at = now(); RETURN NEW; END $$;
ALTER FUNCTION public.touch() OWNER TO postgres;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE billing.invoices (
    id integer NOT NULL,
    customer_id bigint NOT NULL,
    state billing.invoice_state DEFAULT 'draft'::billing.invoice_state NOT NULL,
    total numeric(10,2) DEFAULT 0 NOT NULL,
    tax numeric GENERATED ALWAYS AS ((total * 0.2)) STORED,
    due date DEFAULT (CURRENT_DATE + 30),
    grace interval DEFAULT '3 days'::interval,
    "position" integer,
    CONSTRAINT invoices_total_check CHECK ((total >= (0)::numeric))
)
WITH (fillfactor='80');
ALTER TABLE billing.invoices OWNER TO postgres;
ALTER TABLE billing.invoices ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME billing.invoices_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public."Customer" (
    id bigint NOT NULL,
    public_id uuid DEFAULT gen_random_uuid() NOT NULL,
    email character varying(120) NOT NULL,
    tier character varying(10) DEFAULT 'free'::character varying NOT NULL,
    settings jsonb DEFAULT jsonb_build_object() NOT NULL,
    deleted_at timestamp with time zone,
    updated_at timestamp(3) without time zone DEFAULT CURRENT_TIMESTAMP NOT NULL,
    CONSTRAINT "Customer_tier_check" CHECK (((tier)::text = ANY ((ARRAY['free'::character varying, 'pro'::character varying])::text[])))
);
ALTER TABLE public."Customer" OWNER TO postgres;
COMMENT ON TABLE public."Customer" IS 'Who pays; one row each';
CREATE SEQUENCE public."Customer_id_seq"
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER TABLE public."Customer_id_seq" OWNER TO postgres;
ALTER SEQUENCE public."Customer_id_seq" OWNED BY public."Customer".id;
ALTER TABLE ONLY public."Customer" ALTER COLUMN id SET DEFAULT nextval('public."Customer_id_seq"'::regclass);
ALTER TABLE ONLY billing.invoices
    ADD CONSTRAINT invoices_customer_id_position_key UNIQUE (customer_id, "position") DEFERRABLE;
ALTER TABLE ONLY billing.invoices
    ADD CONSTRAINT invoices_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public."Customer"
    ADD CONSTRAINT "Customer_pkey" PRIMARY KEY (id);
ALTER TABLE ONLY public."Customer"
    ADD CONSTRAINT "Customer_public_id_key" UNIQUE (public_id);
CREATE INDEX invoices_customer_id_due_total_idx ON billing.invoices USING btree (customer_id, due DESC NULLS LAST) INCLUDE (total) WHERE (state <> 'paid'::billing.invoice_state);
CREATE UNIQUE INDEX customer_email ON public."Customer" USING btree (lower((email)::text)) WHERE (deleted_at IS NULL);
CREATE INDEX customer_prefix ON public."Customer" USING btree (email varchar_pattern_ops);
CREATE INDEX customer_settings ON public."Customer" USING gin (settings jsonb_path_ops);
CREATE TRIGGER touch BEFORE UPDATE ON public."Customer" FOR EACH ROW EXECUTE FUNCTION public.touch();
ALTER TABLE ONLY billing.invoices
    ADD CONSTRAINT invoices_customer_id_fkey FOREIGN KEY (customer_id) REFERENCES public."Customer"(id) ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED;
GRANT SELECT ON TABLE billing.invoices TO PUBLIC;
}
setup { INSERT INTO public."Customer" (email) VALUES ('Ann@example.test'); }
teardown { DROP SCHEMA billing CASCADE; DROP TABLE public."Customer"; DROP FUNCTION public.touch; }

session a
step a_invoice { BEGIN; INSERT INTO billing.invoices (customer_id, total, position) VALUES (1, 12.5, 1) RETURNING id, state, tax, grace; }
step a_duplicate { INSERT INTO "Customer" (email) VALUES ('ann@example.test'); }
step a_end { COMMIT; }

session b
step b_delete { BEGIN; DELETE FROM "Customer" WHERE lower(email) = 'ann@example.test' AND deleted_at IS NULL RETURNING id; }
step b_tier { UPDATE "Customer" SET tier = 'gold'; }
step b_retire { UPDATE "Customer" SET deleted_at = now() RETURNING id; }
step b_end { COMMIT; }

permutation a_invoice b_delete a_end b_end
permutation a_duplicate b_tier b_retire a_duplicate
