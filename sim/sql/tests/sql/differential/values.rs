//! Types, operators and functions, compared with a real server.
//!
//! `values.out` holds the server's reply to each line of `values.sql`, so that comparison needs no
//! server. With one, every operator, function and cast is also tried on every sample value.

use std::path::{Path, PathBuf};
use std::{env, fs};

use seedfall_sql::spec::Connections;
use seedfall_sql::{Config, SqlState, prepare};

use super::server::Server;
use super::trace::{CONNECTION_COUNT, Database, format_response};

const SAMPLES: &str = "NULL; '7'; '1 day'; 3::int2; -7; 5000000000; 2.50; -0.125; 0; true; \
    'a%c'::text; 'ab '::varchar(5); 'ab'::char(4); '\\x01'::bytea; date '2024-01-31'; \
    timestamp '2024-02-29 23:59:59.75'; timestamptz '1999-12-31 22:00-05'; \
    interval '1 mon -2 days 03:00:00.5'; '00000000-0000-4000-8000-00000000000a'::uuid; \
    '{\"7\": [1, 2.0], \"a%c\": null}'::jsonb; '[\"7\", 3, [4]]'::jsonb; '2.5'::jsonb; \
    ARRAY[3, NULL]; ARRAY['7', '0']";
const OPERATORS: &str = "+ - * / % || = < >= -> ->> #> #>> #- @> <@ ? ?| ?& && & | LIKE ILIKE !~~";
const UNARY_FUNCTIONS: &str = "- + abs round trunc floor ceil length char_length octet_length \
    lower upper btrim hashtext date to_timestamp to_jsonb jsonb_typeof jsonb_array_length \
    jsonb_build_array cardinality concat count sum avg min max bool_and array_agg jsonb_agg";
const BINARY_FUNCTIONS: &str = "coalesce nullif greatest mod round left right substr strpos lpad \
    repeat ltrim concat_ws jsonb_build_object array_append array_remove array_position \
    array_length array_to_string string_agg jsonb_object_agg";
const CAST_TYPES: &str = "int2 int int8 numeric numeric(3,1) bool text varchar(2) char(3) bytea \
    date timestamp(0) timestamptz interval uuid jsonb int[] varchar(1)[]";

fn get_path(file_name: &str) -> PathBuf {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql/differential");
    directory.join(file_name)
}

fn run_query(database: &mut impl Database, sql: &str) -> String {
    database.send(0, sql);
    let mut reply = format_response(
        &database
            .take_response(0)
            .expect("a lone session never waits"),
    );
    reply.retain(|line| !line.starts_with("done"));
    reply.join(", ")
}

/// Returns each line of `values.sql`, followed by the reply of `database`.
fn run_queries(database: &mut impl Database) -> String {
    let queries = fs::read_to_string(get_path("values.sql")).unwrap();
    let queries = queries
        .lines()
        .filter(|it| !it.is_empty() && !it.starts_with("--"));
    queries
        .map(|sql| format!("{sql}\n    {}\n", run_query(database, sql)))
        .collect()
}

fn open_model() -> Connections {
    Connections::open(&Config::default(), CONNECTION_COUNT)
}

#[test]
fn values_match_recorded_replies() {
    let expected = fs::read_to_string(get_path("values.out")).unwrap();
    let actual = run_queries(&mut open_model());
    let mut differences: Vec<_> = actual.lines().zip(expected.lines()).collect();
    differences.retain(|(actual, expected)| actual != expected);
    assert!(differences.is_empty(), "(model, server): {differences:#?}");
    assert_eq!(actual.lines().count(), expected.lines().count());
}

#[test]
fn unrepresentable_values_are_rejected_by_name() {
    let cases = [
        ("'NaN'::numeric", "NaN"),
        ("'1e2000'::numeric", "1000 digits"),
        ("date '9999-12-31' + 1", "years 1 to 9999"),
        ("date 'January 8, 1999'", "ISO 8601"),
        ("interval 'P1D'", "P1D"),
        ("now() AT TIME ZONE 'Asia/Tokyo'", "Asia/Tokyo"),
        ("'{{1}}'::int[]", "several dimensions"),
        ("(repeat('[', 99) || repeat(']', 99))::jsonb", "64 deep"),
        ("repeat('ab', 2000000000)", "bytes"),
        ("round(1)", "round on (integer)"),
    ];
    for (expression, expected) in cases {
        let reply = run_query(&mut open_model(), &format!("SELECT {expression}"));
        let is_rejected = reply.starts_with(&format!("error {}", SqlState::NOT_MODELLED));
        assert!(
            is_rejected && reply.contains(expected),
            "{expression}: {reply}"
        );
    }
}

fn generate_expressions() -> Vec<String> {
    let samples: Vec<_> = SAMPLES.split("; ").map(|it| format!("({it})")).collect();
    let mut expressions = Vec::new();
    for left in &samples {
        expressions.extend(
            UNARY_FUNCTIONS
                .split(' ')
                .map(|name| format!("{name}({left})")),
        );
        expressions.extend(CAST_TYPES.split(' ').map(|name| format!("{left}::{name}")));
        for right in &samples {
            let (operators, functions) = (OPERATORS.split(' '), BINARY_FUNCTIONS.split(' '));
            expressions.extend(operators.map(|name| format!("{left} {name} {right}")));
            expressions.extend(functions.map(|name| format!("{name}({left}, {right})")));
        }
    }
    expressions
}

/// With `RECORD` set, this writes `values.out` instead of checking it.
#[test]
#[ignore = "needs a server: run it under .ci/with-postgres"]
fn values_agree_with_postgresql() {
    let mut server = Server::connect(1, &[]);
    let (replies, path) = (run_queries(&mut server), get_path("values.out"));
    match env::var_os("RECORD") {
        Some(_) => fs::write(path, replies).unwrap(),
        None => assert_eq!(replies, fs::read_to_string(path).unwrap()),
    }
    let (mut model, expressions) = (open_model(), generate_expressions());
    let (mut rejected_count, mut difference_count) = (0, 0);
    for sql in expressions.iter().map(|it| format!("SELECT {it}")) {
        let actual = prepare(&sql).ok().map(|_| run_query(&mut model, &sql));
        let Some(actual) = actual.filter(|it| !it.contains(SqlState::NOT_MODELLED.0)) else {
            rejected_count += 1;
            continue;
        };
        let expected = run_query(&mut server, &sql);
        if actual != expected {
            println!("{sql}\n    server: {expected}\n    model:  {actual}");
            difference_count += 1;
        }
    }
    let total = expressions.len();
    println!("{total} expressions: {rejected_count} rejected, {difference_count} differ");
    assert_eq!(difference_count, 0);
    assert!(rejected_count < total / 10);
}
