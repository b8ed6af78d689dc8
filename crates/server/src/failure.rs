//! Why a request or a statement failed, in the terms of both protocols.

use std::fmt::{self, Display};

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub code: String,
    pub sql_state: String,
    /// With the position, the hint and the detail, since clients show nothing else.
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<u64>,
    /// For the routes that tell failures by their status. The driver protocol does not.
    #[serde(skip)]
    pub(crate) status: StatusCode,
    #[serde(skip)]
    pub parts: Option<Box<MessageParts>>,
}

/// What the engine's message was put together from, for our own command line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MessageParts {
    pub message: String,
    pub hint: Option<String>,
    pub detail: Option<String>,
}

impl Failure {
    pub(crate) fn new(status: StatusCode, code: &str, state: &str, message: impl Display) -> Self {
        let code = code.into();
        let sql_state = state.into();
        let message = message.to_string();
        Self { code, sql_state, message, line: None, column: None, status, parts: None }
    }

    pub(crate) fn of_statement(code: &str, state: &str, message: impl Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, code, state, message)
    }

    pub(crate) fn unsupported(feature: impl Display) -> Self {
        Self::of_statement("000002", "0A000", format!("Unsupported feature: {feature}."))
    }

    pub(crate) fn cancelled() -> Self {
        Self::of_statement("000604", "57014", "The statement was cancelled.")
    }

    pub(crate) fn malformed(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "390142", "08P01", message)
    }

    pub(crate) fn unauthorized(message: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "390100", "08004", message)
    }

    pub(crate) fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, "390403", "08004", message)
    }

    pub(crate) fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "000709", "02000", message)
    }

    pub(crate) fn already_taken(when: &str) -> Self {
        let problem = format!(
            "A request with this id was taken {when}, and is not run again. Its result is not kept."
        );
        Self::of_statement("390409", "08007", problem)
    }

    /// A limit is reached, and the same request may succeed later.
    pub(crate) fn busy(message: impl Display) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "390505", "53000", message)
    }

    pub(crate) fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "000603", "XX000", message)
    }

    pub(crate) fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }
}

impl From<snowmelt::Error> for Failure {
    fn from(error: snowmelt::Error) -> Self {
        let place = error.position().map(|at| format!(" (at {at})")).unwrap_or_default();
        let hint = error.hint().map(|hint| format!(" Hint: {hint}")).unwrap_or_default();
        let detail = error.detail().map(|detail| format!("\n{detail}")).unwrap_or_default();
        let message = format!("{}{place}{hint}{detail}", error.message());
        let (line, column) = error.position().map(|at| (at.line, at.column)).unzip();
        if error.code() == "390111" {
            return Self { code: "390111".into(), ..Self::unauthorized(message) };
        }
        let parts = Some(Box::new(MessageParts {
            message: error.message().into(),
            hint: error.hint().map(String::from),
            detail: error.detail().map(String::from),
        }));
        Self { line, column, parts, ..Self::of_statement(error.code(), error.sqlstate(), message) }
    }
}

impl From<snowmelt::arrow::error::ArrowError> for Failure {
    fn from(error: snowmelt::arrow::error::ArrowError) -> Self {
        Self::internal(format!("Cannot write the result: {error}"))
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}", self.code, self.sql_state, self.message)
    }
}

impl std::error::Error for Failure {}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self)).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            let scheme = HeaderValue::from_static("Bearer");
            response.headers_mut().insert(header::WWW_AUTHENTICATE, scheme);
        }
        response
    }
}

/// Runs work on a thread of its own if it would hold up other requests.
pub async fn blocking_if<T: Send + 'static>(
    is_slow: bool,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if !is_slow {
        return work();
    }
    tokio::task::spawn_blocking(work).await.map_err(Failure::internal)?
}
