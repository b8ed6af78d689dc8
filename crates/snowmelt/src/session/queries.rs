//! The latest statements of all sessions, in memory.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use futures::StreamExt;
use parking_lot::Mutex;
use regex::Regex;
use snowmelt_catalog::{Failure, SessionId};
use snowmelt_database::clock::Clock;
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{Class, HIDDEN};
use snowmelt_types::{Error, Namespace, Result, Timestamp};

use super::context::StatementContext;

const STATEMENTS_KEPT: usize = 10_000;
const BYTES_KEPT: usize = 8 << 20;
const BYTES_PER_TEXT: usize = 16 << 10;

/// A text is kept only up to such a word. That needs no parse, and so holds within strings and bad syntax too.
static BEFORE_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)(password|credentials|secret|aws_key_id|(aws|sas|bearer)_token|(master|api|rsa_public)_key|webhook_(url|headers)|(en|de)crypt|[?&]sig|postgres(ql)?://)(_[a-z0-9_]*)?\b").expect("it is valid")
});

static LOGIN_IN_URL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(://)[^/\s':]*:[^\s']*@").expect("it is valid"));

/// The text up to where its first secret could begin, if it could hold one.
fn cut_at_secret(text: &str) -> Option<String> {
    let word = BEFORE_SECRET.find(text).map(|word| word.end());
    let login = LOGIN_IN_URL.captures(text).and_then(|found| Some(found.get(1)?.end()));
    let end = word.into_iter().chain(login).min()?;
    Some(format!("{} {HIDDEN}", &text[..end]))
}

/// A statement as a history may keep it.
pub fn censored(text: &str) -> String {
    cut_at_secret(text).unwrap_or_else(|| text.into())
}

#[derive(Clone)]
pub struct Query {
    /// It has none until it begins to answer.
    pub id: Option<String>,
    pub text: String,
    is_censored: bool,
    /// `None` if it did not parse.
    pub class: Option<Class>,
    pub namespace: Namespace,
    pub session: SessionId,
    pub login: super::login::Login,
    pub role: String,
    pub warehouse: Option<String>,
    pub tag: String,
    pub started: Timestamp,
    /// A query ends when its result has been read or dropped.
    pub ended: Option<Timestamp>,
    pub rows: u64,
    pub failure: Option<Failure>,
}

impl Query {
    pub fn starting(cx: &StatementContext, text: &str) -> Self {
        let text = &text[..text.floor_char_boundary(BYTES_PER_TEXT)];
        let cut = cut_at_secret(text);
        let session = &cx.session;
        Self {
            id: None,
            is_censored: cut.is_some(),
            text: cut.unwrap_or_else(|| text.into()),
            class: None,
            namespace: session.namespace.clone(),
            session: session.temporaries.session,
            login: session.login.clone(),
            role: session.role.clone(),
            warehouse: session.warehouse.clone(),
            tag: session.settings.written.get("QUERY_TAG").cloned().unwrap_or_default(),
            started: cx.database.clock.now(),
            ended: None,
            rows: 0,
            failure: None,
        }
    }

    fn fail(&mut self, error: &Error) {
        let message = if self.is_censored { HIDDEN } else { error.message() };
        self.failure =
            Some(Failure::new(error.code(), &message[..message.floor_char_boundary(1024)]));
    }
}

/// A statement under way. It ends when this is dropped.
pub struct UnderWay(Arc<Mutex<Query>>, Arc<Clock>);

impl UnderWay {
    pub fn classify(&self, class: Class) {
        self.0.lock().class = Some(class);
    }

    /// A query goes on for as long as its rows are read.
    pub fn answered(self, id: Option<String>, output: Result<Output>) -> Result<Output> {
        {
            let mut query = self.0.lock();
            query.id = id;
            output.as_ref().err().into_iter().for_each(|error| query.fail(error));
            query.ended = (query.class != Some(Class::Query)).then(|| self.1.now());
        }
        let Output { columns, mut batches } = output?;
        let batches = futures::stream::poll_fn(move |task| {
            batches.poll_next_unpin(task).map(|next| {
                self.note(next.as_ref());
                next
            })
        });
        Ok(Output { columns, batches: batches.boxed() })
    }

    fn note(&self, batch: Option<&Result<RecordBatch>>) {
        let mut query = self.0.lock();
        match batch {
            Some(Ok(batch)) => return query.rows += batch.num_rows() as u64,
            Some(Err(error)) => query.fail(error),
            None => {}
        }
        query.ended.get_or_insert(self.1.now());
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        let has_answered = self.0.lock().id.is_some();
        self.note((!has_answered).then(|| Err(Error::cancelled())).as_ref());
    }
}

/// Oldest first, with the size of their texts.
#[derive(Default)]
pub struct Queries(Mutex<(VecDeque<Arc<Mutex<Query>>>, usize)>);

impl Queries {
    pub fn begin(&self, query: Query, clock: &Arc<Clock>) -> UnderWay {
        let (kept, bytes) = &mut *self.0.lock();
        *bytes += query.text.len();
        let under_way = UnderWay(Arc::new(query.into()), clock.clone());
        kept.push_back(under_way.0.clone());
        while (kept.len() > STATEMENTS_KEPT || *bytes > BYTES_KEPT)
            && let Some(oldest) = kept.iter().position(|query| query.lock().ended.is_some())
        {
            *bytes -= kept.remove(oldest).map_or(0, |oldest| oldest.lock().text.len());
        }
        under_way
    }

    /// Newest first.
    pub fn latest(&self, is_wanted: impl Fn(&Query) -> bool, limit: usize) -> Vec<Query> {
        let kept = self.0.lock();
        kept.0
            .iter()
            .rev()
            .map(|query| query.lock())
            .filter(|query| is_wanted(query))
            .map(|query| query.clone())
            .take(limit)
            .collect()
    }
}
