//! Do 100 clients of one server, writing, reading and refreshing at once, see no error and lose no row?

use std::collections::BTreeMap;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use snowmelt::Engine;
use snowmelt_server::{Limits, Listener, Server, Settings};
use ureq::Agent;

use crate::answer::{check, numbers};
use crate::report::{self, figure, result};
use crate::times::Times;
use crate::{Options, Result};

const CLIENTS: u64 = 100;
const LENGTH: Duration = Duration::from_secs(60);
const LEAST_RATE: f64 = 2643.0;
const LONGEST_UPDATE: Duration = Duration::from_micros(81_500);
pub const PASSWORD: &str = "bench";

const SET_UP: &str = "
    CREATE TABLE ledger (client INT, id INT, cents INT);
    CREATE DYNAMIC TABLE balances SCHEDULER = DISABLE AS
        SELECT client, COUNT(*) AS entries, SUM(cents) AS cents FROM ledger GROUP BY client";

pub async fn run(options: &Options) -> Result<()> {
    let (directory, builder) = options.database()?;
    let engine = builder.open().await?;
    let mut session = engine.session();
    session.execute(SET_UP).await?;
    let length = LENGTH.mul_f64(options.scale);
    let (clients, took) =
        serving(&engine, directory.path(), move |url| all_clients(url, length)).await?;

    let mut times = BTreeMap::<_, Times>::new();
    for (kind, time) in clients.iter().flat_map(|client| &client.times) {
        times.entry(*kind).or_default().push(*time);
    }
    times.iter().for_each(|(kind, times)| figure(kind, times));
    let statements: usize = clients.iter().map(|client| client.times.len()).sum();
    let rate = statements as f64 / took.as_secs_f64();
    result(
        &format!("Statements a second, from {CLIENTS} clients on one table"),
        format!("{rate:.0}"),
    );
    let [insert, update] =
        ["INSERT", "UPDATE"].map(|it| times.get(it).map(Times::median).unwrap_or_default());
    result("The median INSERT, and UPDATE", format!("{insert:.1?}; {update:.1?}"));
    report::target(&format!("at least {LEAST_RATE} statements a second"), rate >= LEAST_RATE);
    report::target(
        &format!("a median UPDATE of at most {LONGEST_UPDATE:?}"),
        update <= LONGEST_UPDATE,
    );

    let mut expected = Vec::new();
    for Client { number, rows, .. } in &clients {
        expected.extend(
            rows.iter()
                .map(|(id, cents)| [number, id, cents].map(|it| Some(it.to_string())).to_vec()),
        );
    }
    let found = session.execute("SELECT * FROM ledger ORDER BY client, id").await?.to_text()?;
    check("The number of rows", found.len(), expected.len())?;
    check("The rows that differ", found.iter().zip(&expected).filter(|(a, b)| a != b).count(), 0)?;
    session.refresh(&["balances"]).await?;
    let entries = numbers(&mut session, "SELECT SUM(entries) FROM balances").await?;
    check("The rows in the balances", entries, vec![expected.len().try_into()?])?;
    engine.close().await?;
    let outcome = format!(
        "{CLIENTS} clients sent {statements} statements in {took:.0?}, with no error and no lost row"
    );
    report::target(&outcome, true);
    Ok(())
}

/// Serves the engine for as long as `clients` works on its URL.
pub async fn serving<T: Send + 'static>(
    engine: &Engine,
    directory: &Path,
    clients: impl FnOnce(&str) -> Result<T> + Send + 'static,
) -> Result<T> {
    let listener = Listener::bind(Settings {
        address: ([127, 0, 0, 1], 0).into(),
        directory: directory.join("server"),
        password: Some(PASSWORD.into()),
        tls: None,
        allows_plain_http: false,
        host_names: Vec::new(),
        limits: Limits {
            request_bytes: 64 << 20,
            upload_bytes: 0,
            connections: 512,
            result_bytes: 16 << 30,
        },
    });
    let listener = listener.await?;
    let url = listener.url();
    let mut clients = tokio::task::spawn_blocking(move || clients(&url));
    let mut ended = None;
    Server::new(listener, engine.clone())?.run(async { ended = Some((&mut clients).await) }).await;
    ended.ok_or("The clients did not end.")??
}

pub fn agent() -> Agent {
    Agent::config_builder().proxy(None).http_status_as_error(false).build().into()
}

fn all_clients(url: &str, length: Duration) -> Result<(Vec<Client>, Duration)> {
    let start = Instant::now();
    let clients = thread::scope(|threads| {
        let work =
            |number| threads.spawn(move || Client::connect(url, number)?.work(start + length));
        let running = Vec::from_iter((0..CLIENTS).map(work));
        running
            .into_iter()
            .map(|it| it.join().map_err(|_| "A client panicked.")?)
            .collect::<Result<_>>()
    });
    Ok((clients?, start.elapsed()))
}

/// It owns some rows of the one table, and so knows what every answer has to be.
struct Client {
    number: u64,
    agent: Agent,
    /// Where statements go, up to the request's id.
    endpoint: String,
    authorization: String,
    is_driver: bool,
    rows: BTreeMap<u64, u64>,
    times: Vec<(&'static str, Duration)>,
}

impl Client {
    /// Every other one is a driver, and the rest use the SQL API.
    fn connect(url: &str, number: u64) -> Result<Self> {
        let mut client = Self {
            number,
            agent: agent(),
            endpoint: format!("{url}/api/v2/statements?requestId="),
            authorization: format!("Bearer {PASSWORD}"),
            is_driver: number.is_multiple_of(2),
            rows: BTreeMap::new(),
            times: Vec::new(),
        };
        if client.is_driver {
            let login = json!({ "data": { "LOGIN_NAME": "admin", "PASSWORD": PASSWORD } });
            let answer = client.post(&format!("{url}/session/v1/login-request"), &login)?;
            client.authorization = format!("Snowflake Token={}", answer["data"]["token"]);
            client.endpoint = format!("{url}/queries/v1/query-request?requestId=");
        }
        Ok(client)
    }

    fn post(&self, url: &str, body: &Value) -> Result<Value> {
        let request = self.agent.post(url).header("authorization", &self.authorization);
        let mut response = request.send(body.to_string())?;
        let answer: Value = serde_json::from_slice(&response.body_mut().read_to_vec()?)?;
        let has_succeeded = response.status() == 200 && answer["success"] != false;
        if has_succeeded { Ok(answer) } else { Err(answer.to_string().into()) }
    }

    /// Gives the first row.
    fn send(&mut self, kind: &'static str, text: String) -> Result<Value> {
        let url = format!("{}{}-{}", self.endpoint, self.number, self.times.len());
        let (key, rows) =
            if self.is_driver { ("sqlText", "/data/rowset/0") } else { ("statement", "/data/0") };
        let start = Instant::now();
        let answer = self.post(&url, &json!({ key: text }))?;
        self.times.push((kind, start.elapsed()));
        Ok(answer.pointer(rows).cloned().unwrap_or_default())
    }

    fn work(mut self, end: Instant) -> Result<Self> {
        let me = self.number;
        for round in (0..).take_while(|_| Instant::now() < end) {
            for id in round * 4..round * 4 + 4 {
                self.send("INSERT", format!("INSERT INTO ledger VALUES ({me}, {id}, {id})"))?;
                self.rows.insert(id, id);
            }
            self.change(round)?;
            let query = format!("SELECT COUNT(*), SUM(cents) FROM ledger WHERE client = {me}");
            self.read("SELECT of the table", query)?;
            self.send("REFRESH", "ALTER DYNAMIC TABLE balances REFRESH".into())?;
            let query = format!("SELECT entries, cents FROM balances WHERE client = {me}");
            self.read("SELECT of the dynamic table", query)?;
        }
        Ok(self)
    }

    fn change(&mut self, round: u64) -> Result<()> {
        let me = self.number;
        let id = round * 4;
        let own = format!("client = {me} AND id = {id}");
        let (kind, text, cents) = match (round + me) % 3 {
            0 => ("DELETE", format!("DELETE FROM ledger WHERE {own}"), None),
            1 => {
                ("UPDATE", format!("UPDATE ledger SET cents = cents + 7 WHERE {own}"), Some(id + 7))
            }
            _ => {
                let merge = format!(
                    "MERGE INTO ledger USING (SELECT 9 AS more) ON {own}
                     WHEN MATCHED THEN UPDATE SET cents = cents + more"
                );
                ("MERGE", merge, Some(id + 9))
            }
        };
        self.send(kind, text)?;
        match cents {
            Some(cents) => self.rows.insert(id, cents),
            None => self.rows.remove(&id),
        };
        Ok(())
    }

    fn read(&mut self, kind: &'static str, query: String) -> Result<()> {
        let own = json!([self.rows.len().to_string(), self.rows.values().sum::<u64>().to_string()]);
        check(kind, self.send(kind, query)?, own)
    }
}
