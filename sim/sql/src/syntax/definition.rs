//! Parses CREATE, ALTER and DROP. Tables and triggers have modules of their own.

use sqlparser::ast;
use sqlparser::tokenizer::Token;

use super::definition_tree::{
    Deferral, Definition, Index, IndexKey, IndexKind, ObjectKind, SequenceOptions,
};
use super::tree::QualifiedName;
use super::type_name::lower_type;
use super::words::Words;
use super::{Parsed, expression, raise_syntax_error, refuse};

/// Extensions that only add functions and operator classes, each of which is checked where it is used.
const IGNORED_EXTENSIONS: [&str; 6] = [
    "plpgsql",
    "pgcrypto",
    "uuid-ossp",
    "pg_trgm",
    "btree_gin",
    "pg_stat_statements",
];

impl Words {
    /// Parses a definition, if the next statement is one.
    pub fn parse_definition(&mut self) -> Parsed<Option<Definition>> {
        let ignored = ["comment on", "grant", "revoke", "alter default privileges"];
        Ok(Some(
            if ignored.iter().any(|it| self.sees(it)) || self.is_owner_change() {
                self.skip_statement();
                Definition::Ignored
            } else if self.take("create") {
                self.parse_create()?
            } else if self.take("alter table") {
                self.parse_alter_table()?
            } else if self.take("alter sequence") {
                let name = self.parse_qualified_name()?;
                Definition::AlterSequence {
                    name,
                    options: self.parse_sequence_options()?,
                }
            } else if self.take("drop") {
                self.parse_drop()?
            } else {
                return Ok(None);
            },
        ))
    }

    /// Whether the next statement is `ALTER ... OWNER TO role` and nothing more.
    fn is_owner_change(&self) -> bool {
        if !self.sees("alter") {
            return false;
        }
        let tokens = (0..).map(|offset| &self.parser.peek_nth_token_ref(offset).token);
        let length = tokens
            .take_while(|it| !matches!(it, Token::SemiColon | Token::EOF | Token::Comma))
            .count();
        length > 5
            && self.sees_at(length - 3, "owner to")
            && self.parser.peek_nth_token_ref(length).token != Token::Comma
    }

    fn skip_statement(&mut self) {
        while !self.at_end() {
            self.parser.advance_token();
        }
    }

    fn parse_create(&mut self) -> Parsed<Definition> {
        let index_kinds = [
            ("index", IndexKind::Plain),
            ("unique index", IndexKind::Unique),
        ];
        let functions = [("function", false), ("or replace function", true)];
        if self.take("table") {
            self.parse_create_table()
        } else if let Some(kind) = self.choose(&index_kinds) {
            self.parse_create_index(kind)
        } else if self.take("sequence") {
            let if_not_exists = self.take("if not exists");
            let name = self.parse_qualified_name()?;
            Ok(Definition::CreateSequence {
                name,
                if_not_exists,
                options: self.parse_sequence_options()?,
            })
        } else if self.take("schema") {
            let if_not_exists = self.take("if not exists");
            Ok(Definition::CreateSchema {
                name: self.parse_identifier()?,
                if_not_exists,
            })
        } else if self.take("type") {
            self.parse_create_enum()
        } else if self.take("extension") {
            self.take("if not exists");
            let name = self.parse_identifier()?;
            if !IGNORED_EXTENSIONS.contains(&&*name) {
                return refuse(format!("CREATE EXTENSION {name}"));
            }
            self.skip_statement();
            Ok(Definition::Ignored)
        } else if let Some(or_replace) = self.choose(&functions) {
            self.parse_create_function(or_replace)
        } else if let Some(is_constraint) =
            self.choose(&[("trigger", false), ("constraint trigger", true)])
        {
            self.parse_create_trigger(is_constraint)
        } else {
            self.refuse_here("CREATE ")
        }
    }

    fn parse_drop(&mut self) -> Parsed<Definition> {
        let behaviours = [("cascade", true), ("restrict", false)];
        if self.take("trigger") {
            let if_exists = self.take("if exists");
            let name = self.parse_identifier()?;
            self.expect("on")?;
            let table = self.parse_qualified_name()?;
            self.choose(&behaviours);
            return Ok(Definition::DropTrigger {
                table,
                name,
                if_exists,
            });
        }
        if self.sees("index concurrently") {
            return refuse("DROP INDEX CONCURRENTLY");
        }
        let Some(kind) = self.choose(&ObjectKind::NAMES) else {
            return self.refuse_here("DROP ");
        };
        let if_exists = self.take("if exists");
        let names = self.list(|words| {
            let name = words.parse_qualified_name()?;
            if kind == ObjectKind::Function && words.symbol(Token::LParen) {
                words.expect_symbol(Token::RParen)?;
            }
            Ok(name)
        })?;
        let cascade = self.choose(&behaviours) == Some(true);
        Ok(Definition::Drop {
            kind,
            names,
            if_exists,
            cascade,
        })
    }

    fn parse_create_enum(&mut self) -> Parsed<Definition> {
        let name = self.parse_qualified_name()?;
        if !self.take("as enum") {
            return refuse(format!("CREATE TYPE {name}, which is not an enum"));
        }
        let labels = self.bracketed(|words| match words.peek() {
            Token::RParen => Ok(Vec::new()),
            _ => words.list(Words::parse_string),
        })?;
        Ok(Definition::CreateEnum { name, labels })
    }

    fn parse_create_index(&mut self, kind: IndexKind) -> Parsed<Definition> {
        if self.sees("concurrently") {
            return refuse("CREATE INDEX CONCURRENTLY");
        }
        let if_not_exists = self.take("if not exists");
        let name = (!self.sees("on"))
            .then(|| self.parse_identifier())
            .transpose()?;
        self.expect("on")?;
        self.take("only");
        let table = self.parse_qualified_name()?;
        let method = self
            .take("using")
            .then(|| self.parse_identifier())
            .transpose()?;
        let other_method = method.filter(|it| it != "btree");
        if let Some(method) = &other_method
            && (kind == IndexKind::Unique || !matches!(&**method, "gin" | "gist" | "brin" | "hash"))
        {
            return refuse(format!("this index USING {method}"));
        }
        let keys = self.bracketed(|words| words.list(Words::parse_index_key))?;
        let included_columns = self.parse_included_columns()?;
        let nulls_are_distinct = self.parse_nulls_distinct();
        self.parse_storage_parameters()?;
        let predicate = self.take("where").then(|| self.expression()).transpose()?;
        let index = Index {
            name,
            kind,
            other_method,
            keys,
            included_columns,
            predicate,
            nulls_are_distinct,
            deferral: Deferral::NotDeferrable,
        };
        Ok(Definition::CreateIndex {
            table,
            if_not_exists,
            index,
        })
    }

    fn parse_index_key(&mut self) -> Parsed<IndexKey> {
        let expr = match self.parser.parse_expr()? {
            ast::Expr::BinaryOp { op, .. } => {
                return raise_syntax_error(format!("syntax error at or near \"{op}\""));
            }
            key => expression::lower(&key)?,
        };
        let operator_classes = [
            "text_pattern_ops",
            "varchar_pattern_ops",
            "bpchar_pattern_ops",
            "jsonb_path_ops",
            "gin_trgm_ops",
        ];
        if self.take("public") {
            self.expect_symbol(Token::Period)?;
        }
        // Text already sorts bytewise, as the pattern classes do.
        operator_classes.iter().any(|it| self.take(it));
        let is_descending = self.choose(&[("desc", true), ("asc", false)]) == Some(true);
        let nulls_first =
            self.choose(&[("nulls first", true), ("nulls last", false)]) == Some(true);
        Ok(IndexKey {
            expr,
            has_default_order: !is_descending && !nulls_first,
        })
    }

    pub fn parse_included_columns(&mut self) -> Parsed<Vec<String>> {
        match self.take("include") {
            true => self.parse_column_list(),
            false => Ok(Vec::new()),
        }
    }

    pub fn parse_nulls_distinct(&mut self) -> bool {
        self.choose(&[("nulls not distinct", false), ("nulls distinct", true)]) != Some(false)
    }

    /// Skips `WITH (name = value, ...)`. The model has one page size and no autovacuum daemon.
    pub fn parse_storage_parameters(&mut self) -> Parsed<()> {
        if !self.take("with") {
            return Ok(());
        }
        let parse_parameter = |words: &mut Words| {
            let name = words.parse_identifier()?;
            if name != "fillfactor" && !name.starts_with("autovacuum_") {
                return refuse(format!("the storage parameter {name}"));
            }
            words.expect_symbol(Token::Eq)?;
            words.parser.advance_token();
            Ok(())
        };
        self.bracketed(|words| words.list(parse_parameter))
            .map(drop)
    }

    pub fn parse_sequence_options(&mut self) -> Parsed<SequenceOptions> {
        let mut options = SequenceOptions::default();
        let mut keywords = Vec::new();
        while !self.at_end() && *self.peek() != Token::RParen {
            let keyword = self
                .parser
                .peek_nth_token_ref(usize::from(self.sees("no")))
                .to_string()
                .to_ascii_lowercase();
            if keywords.contains(&keyword) {
                return refuse(format!("the sequence option {keyword} given twice"));
            }
            keywords.push(keyword);
            if self.take("start with") || self.take("start") {
                options.start = Some(self.parse_integer()?);
            } else if self.take("restart") {
                let has_value =
                    self.take("with") || matches!(self.peek(), Token::Number(..) | Token::Minus);
                options.restart = Some(has_value.then(|| self.parse_integer()).transpose()?);
            } else if self.take("increment by") || self.take("increment") {
                options.increment = Some(self.parse_integer()?);
            } else if self.take("cache") {
                options.cache = Some(self.parse_integer()?);
            } else if self.take("minvalue") {
                options.min_value = Some(Some(self.parse_integer()?));
            } else if self.take("maxvalue") {
                options.max_value = Some(Some(self.parse_integer()?));
            } else if self.take("no minvalue") {
                options.min_value = Some(None);
            } else if self.take("no maxvalue") {
                options.max_value = Some(None);
            } else if self.take("as") {
                options.kind = Some(lower_type(&self.parser.parse_data_type()?)?);
            } else if self.take("sequence name") {
                options.name = Some(self.parse_qualified_name()?);
            } else if self.take("owned by none") {
                options.owner = Some(None);
            } else if self.take("owned by") {
                options.owner = Some(Some(self.parse_qualified_column()?));
            } else if !self.take("no cycle") {
                return self.refuse_here("the sequence option ");
            }
        }
        Ok(options)
    }

    /// Parses `[schema.]table.column`.
    fn parse_qualified_column(&mut self) -> Parsed<(QualifiedName, String)> {
        let mut parts = vec![self.parse_identifier()?];
        while self.symbol(Token::Period) {
            parts.push(self.parse_identifier()?);
        }
        match (parts.pop(), parts.pop(), parts.pop()) {
            (Some(column), Some(name), namespace) if parts.is_empty() => {
                Ok((QualifiedName { namespace, name }, column))
            }
            _ => refuse("OWNED BY with anything but [schema.]table.column"),
        }
    }
}
