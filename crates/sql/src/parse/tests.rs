use std::thread;

use snowmelt_types::ErrorKind::{Invalid, Syntax, Unsupported};
use snowmelt_types::{Position, Result};
use sqlparser::keywords::ALL_KEYWORDS;

use super::depth::{MAX_CHAIN, MAX_DEPTH};
use super::keywords::RESERVED;
use super::{Parsed, parse, parse_expression, parse_name};
use crate::statement::Statement;
use crate::{Source, ast};

fn parsed(sql: &str) -> Result<Parsed> {
    parse(&Source::new(sql))
}

/// Each statement, and parts of its `Debug` form, in order, without the quotes of strings.
#[rustfmt::skip]
const ACCEPTED: &[(&str, &[&str])] = &[
    ("(select 1) union all select 2;", &["Query(", "Union"]),
    ("insert overwrite into d.s.\"t\" (a, \"b\") values (1, 2)",
     &["overwrite: true", "Some(D), schema: Some(S), name: t }", "columns: [A, b]", "Values"]),
    ("insert into t (select 1)", &["overwrite: false", "columns: []", "Select"]),
    ("insert first when a then into t into u (x) values (a) else into v select 1 a",
     &["first: true", "name: T", "name: U }, columns: [X]", "otherwise: [InsertTarget", "name: V"]),
    ("update t x set a = 1 from u where b", &["Update(", "alias: Some", "from: [Table", "selection: Some"]),
    ("delete from t", &["Delete(", "from: [], selection: None"]),
    ("truncate table if exists t", &["Truncate(", "if_exists: true"]),
    ("merge into t using u on a when matched and b then delete when not matched then insert (c) values (1)",
     &["condition: Some", "action: Delete", "condition: None, action: Insert { columns: [C]"]),
    ("copy into t from 'file:///x.csv' file_format = (type = csv, skip_header = 1 null_if = ('NA', '')) \
      match_by_column_name = case_insensitive",
     &["Url(file:///x.csv)", "(TYPE, Text(CSV)), (SKIP_HEADER, Number(1)), (NULL_IF, List([Text(NA), Text()]))",
       "Text(CASE_INSENSITIVE)"]),
    ("create database if not exists d comment = 'c'", &["IfNotExists", "name: D", "comment: Some(c)"]),
    ("create or replace transient schema d.s", &["OrReplace, transient: true", "Some(D), name: S"]),
    ("create table t (a int not null, b number(5, 2) comment 'c', c timestamp(3) with local time zone)",
     &["A, column_type: Int, not_null: true", "precision: 5, scale: 2 }, not_null: false, comment: Some(c)",
       "TimestampLtz { precision: 3 }"]),
    ("create table t (a, b text) as select 1, 2", &["A, column_type: None", "B, column_type: Some(Varchar"]),
    ("create table t clone u before (offset => -1)", &["Clone", "name: U", "before: true, anchor: Offset"]),
    ("alter table if exists t drop column a, b", &["if_exists: true", "DropColumns { columns: [A, B]"]),
    ("alter table t rename column a to b", &["RenameColumn { from: A, to: B }"]),
    ("create view v (x) as\n select /* é */ 1  -- end\n;", &["name: X", "text: select /* é */ 1 }"]),
    ("create dynamic table d target_lag = '2 minutes' warehouse = w refresh_mode = incremental \
      initialize = on_schedule as select a from t",
     &["duration: 120s", "warehouse: Some(W)", "Incremental, initialize: Some(OnSchedule)", "text: select a from t }"]),
    ("create dynamic table d scheduler = disable as select 1", &["target_lag: None, scheduler: Some(Disable)"]),
    ("alter dynamic table d set target_lag = downstream", &["Set(", "Some(Downstream)"]),
    ("alter dynamic table d suspend", &["action: Suspend"]),
    ("alter dynamic table a, b refresh", &["Refresh(", "name: A", "name: B"]),
    ("create stream s on table t append_only = true", &["source_kind: Table", "append_only: true"]),
    ("create temp table t (a int default -1 not null primary key, b int identity(5, 2), unique (a, b))",
     &["temporary: true", "not_null: true", "Expression(-1)", "start: Some(5), increment: Some(2)", "PrimaryKey([A])", "Unique([A, B])"]),
    ("create user u password = 'secret' default_namespace = d.s", &["(PASSWORD, Text(********)), (DEFAULT_NAMESPACE, Text(D.S))"]),
    ("grant select, create table on future dynamic tables in schema s to r with grant option",
     &["[Select, Create(Table)]", "kind: DYNAMIC_TABLE", "is_future: true", "name: R", "with_option: true"]),
    ("set (a, b) = (1, 2)", &["names: [A, B]"]),
    ("drop table identifier('s.\"t\"')", &["schema: Some(S), name: t"]),
    ("drop dynamic table if exists d", &["InSchema(DynamicTable", "if_exists: true"]),
    ("show terse dynamic tables like 'a%' in schema s limit 2",
     &["Objects(DynamicTable), terse: true, filter: ShowFilter { like: Some(a%)", "name: S", "limit: Some(2)"]),
    ("desc view v", &["Describe { kind: View"]),
    ("explain dynamic table d", &["Explain(DynamicTable("]),
    ("use d.s", &["Use(Schema(SchemaName { database: Some(D), name: S }))"]),
    ("begin transaction name x", &["Begin { name: Some(X) }"]),
    ("rollback work", &["Rollback"]),
    ("alter account set a = '1 second'", &["AlterAccount(Set([(A, Text(1 second))]))"]),
    ("call system$wait(2, 'minutes')", &["duration: 120s, text: 2 minutes"]),
    ("select system$wait(3)", &["Wait { duration: 3s"]),
];

#[test]
fn statements_parse_to_what_they_say() {
    for (sql, parts) in ACCEPTED {
        let Parsed { statement, .. } = parsed(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
        let shown = format!("{statement:?}").replace('"', "");
        parts.iter().fold(shown.as_str(), |rest, part| match rest.split_once(part) {
            Some((_, rest)) => rest,
            None => panic!("{sql}: no {part} in {shown}"),
        });
    }
}

#[test]
fn nothing_after_a_statement_is_dropped() {
    for (sql, _) in ACCEPTED {
        let sql = format!("{} )", sql.trim_end_matches(';'));
        assert!(parsed(&sql).is_err(), "{sql}");
    }
}

#[test]
fn a_statement_cut_anywhere_is_accepted_or_has_a_position() {
    for (sql, _) in ACCEPTED {
        for (end, _) in sql.char_indices() {
            let error = parsed(&sql[..end]).err();
            assert!(error.is_none_or(|error| error.position().is_some()), "{}", &sql[..end]);
        }
    }
}

#[test]
fn errors_say_what_and_where() {
    // The error is at the `^`.
    #[rustfmt::skip]
    let refused = [
        ("grant select on t to ^share s", Unsupported, "SHARE"),
        ("grant ^selec on t to r", Syntax, "a privilege"),
        ("create ^hybrid table t (a int)", Unsupported, "CREATE HYBRID TABLE"),
        ("create ^temporary stream s on table t", Invalid, "A stream cannot be TEMPORARY"),
        
        ("create table t (a int, primary key (a) ^enforced)", Unsupported, "ENFORCED"),
        ("create table t (a int) ^copy tags", Unsupported, "COPY TAGS"),
        ("create table t (a int identity(1, ^0))", Invalid, "zero"),
        ("select * from identifier(^'a b')", Syntax, "found 'b'"),
        ("copy into t from @s/é--b ^load_mode = x", Unsupported, "LOAD_MODE"),
        ("copy into t from (select $1 from@s ^limit 1)", Unsupported, "LIMIT"),
        ("explain ^delete from t", Unsupported, "EXPLAIN of anything but"),
        ("select system$wait(1)^, 2", Unsupported, "SYSTEM$WAIT"),
        ("create table t (a int, ^A int)", Invalid, "Duplicate column name 'A'"),
        ("create table t (a ^number(39, 0))", Invalid, "38"),
        ("create ^or replace table if not exists t (a int)", Invalid, "cannot be combined"),
        ("create dynamic table d ^as select 1", Invalid, "needs a TARGET_LAG"),
        ("create view v as ^select ?", Invalid, "cannot have parameters"),
        ("^select ?, :2", Invalid, "both ? and numbered"),
        ("merge into t using u on a when matched then delete ^when matched then delete", Invalid, "unreachable"),
        ("^selec 1", Syntax, "expected a statement"),
        ("select 1 +^", Syntax, "the end of the statement"),
        ("select 'é', (1\n  + ^)", Syntax, "found ')'"),
        ("select * from t where a in (select b from u where ^)", Syntax, "found ')'"),
        ("select case when a then 1 else 2 ^from t", Syntax, "END"),
        ("select ^'open", Syntax, "Unterminated"),
        ("select 1 ^# comment", Syntax, "'#'"),
        ("select ^'\\xZ'", Syntax, "escape"),
        ("drop table t ^u", Syntax, "found 'u'"),
        ("delete ^t", Syntax, "expected FROM"),
    ];
    let mut wrong = Vec::new();
    for (marked, kind, message) in refused {
        let before = &marked[..marked.find('^').unwrap()];
        let lines = before.matches('\n').count() as u64;
        let column = before.rsplit('\n').next().unwrap().chars().count() as u64;
        // As if the statement began in the middle of a script.
        let source = Source { text: marked.replace('^', ""), start: Position::new(7, 5) };
        let position = Position::new(7 + lines, column + if lines == 0 { 5 } else { 1 });
        let error = parse(&source).expect_err(marked);
        if (error.kind(), error.position()) != (kind, Some(position))
            || !error.message().contains(message)
        {
            wrong.push(format!("{marked}: {:?} {error}, not at {position}", error.kind()));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn strings_names_and_parameters_have_snowflakes_meaning() {
    for (sql, value) in [
        (r"'it''s \'\t\\'", "it's '\t\\"),
        (r"'\x41\101\u00e9\ud83d\ude00\q'", "AAé😀q"),
        (r"$$a\n'$$", r"a\n'"),
    ] {
        let ast::Expr::Value(literal) = parse_expression(sql).unwrap() else { panic!("{sql}") };
        assert_eq!(literal.value, ast::Value::SingleQuotedString(value.into()));
    }
    let name = parse_name(r#"select."a.""b""#).unwrap();
    assert_eq!((name.schema.as_deref(), name.name.as_str()), (Some("SELECT"), "a.\"b"));
    for (sql, count) in [("select '?'", 0), ("update t set a = ? where b = ?", 2), ("select :3", 3)]
    {
        assert_eq!(parsed(sql).unwrap().parameters, count, "{sql}");
    }
}

/// Snowflake's manual lets these be names in some places only. Besides, `ARRAY[0]` is a constant,
/// and `CONNECT_BY_ROOT a` an operator.
#[rustfmt::skip]
const NO_COLUMN: &[&str] = &[
    "ARRAY", "CASE", "CAST", "CONNECT_BY_ROOT", "CONSTRAINT", "CURRENT_DATE", "CURRENT_TIME",
    "CURRENT_TIMESTAMP", "FALSE", "LOCALTIME", "LOCALTIMESTAMP", "TRUE", "TRY_CAST", "WHEN",
];
const NO_TABLE: &[&str] =
    &["CROSS", "FULL", "INNER", "JOIN", "LATERAL", "LEFT", "NATURAL", "RIGHT", "USING"];

#[test]
fn every_word_that_is_not_reserved_is_a_name() {
    const NAME: &str = "plain_name";
    #[rustfmt::skip]
    let places = [
        ("select 1 _, a _, 'x' _, f(a) _, a::int _, a::timestamp _, a like b _, (select 1 _) as _, a _ from t", &[][..]),
        ("select 1 _ union select 2 _ order by 1", &[]),
        ("select _, _ a, _ as a, _ \"a\", _:k, _[0], _::int, _ - 1, -_, _ * 2, t._, (_), [_], {'k': _}, _ from t", NO_COLUMN),
        ("select distinct _ - 1, f(_, _), f(distinct _), trim(_), trim(_, _), cast(_ as int), a in (_, _), \
          case _ when _ then _ else _ end, sum(_) over (partition by _ order by _ rows 1 preceding)", NO_COLUMN),
        ("select _ from t join u using (_) join v on _ = _ where _ is null and not _ or _ between _ and _ \
          or _ like _ or _ not in (1) group by _, _ having _ qualify _ order by _ desc, _ limit 1", NO_COLUMN),
        ("create table t (_ int, b int default 1, primary key (_)) cluster by (_)", NO_COLUMN),
        ("merge into t using u on _ when matched then update set _ = _ when not matched then insert (_) values (_)", NO_COLUMN),
        ("with _ as (select 1), _ (a) as (select 1) select _.*, a._.b from _, _ a, s._, _.t, (select 1 from _) \
          join _ on a left join _ using (a) where a", NO_TABLE),
        ("select 1 from t _, (select 1 from t _) _, lateral f(a) _, t as _ join u _ on a, t _ left join u _ \
          using (a), t _ where a union select 1 from t _ order by 1", NO_TABLE),
        ("merge into _ _ using _ _ on a when matched then delete", NO_TABLE),
        ("update _ _ set a = 1 from _ _", NO_TABLE),
        ("insert into _ (a) select 1 from _", NO_TABLE),
        ("create table _ (a int)", NO_TABLE),
    ];
    // Without its digits, a tree has no positions.
    let tree = |sql: &str, name: &str| {
        let parsed = parsed(&sql.replace('_', name)).map(|it| format!("{:?}", it.statement));
        parsed.unwrap_or_else(|error| error.to_string())
    };
    let shape = |tree: &str| Vec::from_iter(tree.bytes().filter(|byte| !byte.is_ascii_digit()));
    let mut wrong = Vec::new();
    for (sql, limited) in places {
        assert!(parsed(&sql.replace('_', NAME)).is_ok(), "{sql}");
        let expected = tree(sql, &NAME.to_uppercase());
        let words =
            ALL_KEYWORDS.iter().filter(|it| !RESERVED.contains(it) && !limited.contains(it));
        for word in words.filter(|word| !word.contains('-')) {
            let found = tree(sql, word);
            if shape(&found) != shape(&expected.replace(&NAME.to_uppercase(), word)) {
                wrong.push(format!("{word} in {sql:.30}: {found:.100}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// Parses, and drops the result, on a stack as small as that of tokio's threads.
fn on_small_stack(sql: String) -> Result<bool> {
    let work = move || parsed(&sql).map(|parsed| matches!(parsed.statement, Statement::Query(_)));
    thread::Builder::new().stack_size(2 << 20).spawn(work).unwrap().join().unwrap()
}

#[test]
fn deep_statements_are_refused_without_overflowing_the_stack() {
    // What comes first, what is repeated before and after the middle, and the middle.
    for (start, open, middle, close) in [
        ("select ", "(", "1", ")"),
        ("select ", "abs(", "1", ")"),
        ("select ", "- ", "1", ""),
        ("select ", "not ", "a", ""),
        ("select ", "case when a then ", "1", " end"),
        ("select ", "(select ", "1", ")"),
        ("select ", "[", "1", "]"),
        ("select ", "", "1", " + 1"),
        ("select ", "", "a", " or a"),
        ("select ", "", "a", "::int"),
        ("select ", "", "a", " is null"),
        ("select a::", "array(", "int", ")"),
        ("", "(", "select 1", ")"),
        ("", "", "select 1", " union all select 1"),
        ("", "with c as (", "select 1", ") select 1"),
        ("", "select * from (", "select 1", ")"),
        ("select * from ", "(", "t", ")"),
        ("select * from t", " join t", "", " on a"),
        ("", "explain ", "select 1", ""),
        ("update t set a = ", "", "1", " + 1"),
    ] {
        let is_chain = [" + 1", " or a", " union all select 1"].contains(&close);
        let too_deep = if is_chain { MAX_CHAIN } else { MAX_DEPTH + 1 };
        for (depth, ending) in [(200, " + )"), (too_deep, ""), (20_000, " + )")] {
            let sql = [start, &open.repeat(depth), middle, &close.repeat(depth), ending].concat();
            let shape = format!("{start}{open}{middle}{close}, {depth} deep");
            let error = on_small_stack(sql).expect_err(&shape);
            // At its limit sqlparser takes NOT for a name, and so finds a syntax error.
            let has_other_fault =
                !ending.is_empty() || ["explain ", "array(", "not "].contains(&open);
            assert!(has_other_fault || error.message().contains("too deeply"), "{shape}: {error}");
        }
    }
}

#[test]
fn long_statements_within_the_limits_are_accepted() {
    for sql in [
        format!("select {}1{}", "abs(".repeat(450), ")".repeat(450)),
        format!("{}select 1{}", "select * from (".repeat(200), ")".repeat(200)),
        format!("select 1{}", " + 1".repeat(MAX_CHAIN - 1)),
        format!("select 1{}", " union all select 1".repeat(MAX_CHAIN - 1)),
        format!("select a in (0{})", ", 1".repeat(20_000)),
        format!("values (0){}", ", (1)".repeat(20_000)),
    ] {
        assert_eq!(on_small_stack(sql.clone()), Ok(true), "{}", &sql[..40]);
    }
}
