//! From what a stage, a COPY or a volume says about a bucket to how it is reached. Nothing here counts for a
//! URL that a local directory stands for.

use snowmelt_catalog::{AccountKey, Rights, not_found};
use snowmelt_remote::{Access, Encryption, Identity};
use snowmelt_sql::statement::{AccessOptions, AccountKind, Privilege};
use snowmelt_stages::roots::split_url;
use snowmelt_types::{Error, Result, quote_identifier};

/// The options of an integration or a volume that these rights may use.
pub fn usable(rights: &Rights, kind: AccountKind, name: &str) -> Result<AccessOptions> {
    let key = AccountKey::new(kind, name);
    let noun = if kind == AccountKind::ExternalVolume { "External volume" } else { "Integration" };
    let found = rights.catalog.account_object(&key).filter(|_| rights.sees_key(&key));
    let options = found.ok_or_else(|| not_found(noun, quote_identifier(name)))?.1.access();
    rights.authorize_on(&key, &Privilege::Usage)?;
    match is_off(&options, "ENABLED") {
        true => {
            Err(Error::invalid(format!("The integration {} is disabled.", quote_identifier(name))))
        }
        false => Ok(options),
    }
}

pub fn is_off(options: &AccessOptions, name: &str) -> bool {
    options.get(name).is_some_and(|value| value.eq_ignore_ascii_case("FALSE"))
}

fn check_allowed(rights: &Rights, integration: &str, url: &str) -> Result<()> {
    let options = usable(rights, AccountKind::Integration, integration)?;
    let directory =
        |url: &str| format!("{}://{}/", split_url(url).0, split_url(url).1.trim_end_matches('/'));
    let lies_in =
        |inner: &str, outer: &str| outer == "*" || directory(inner).starts_with(&directory(outer));
    // A stage above a blocked location would lead into it.
    let is_blocked = options
        .list("STORAGE_BLOCKED_LOCATIONS")
        .iter()
        .any(|blocked| lies_in(url, blocked) || lies_in(blocked, url));
    match options.list("STORAGE_ALLOWED_LOCATIONS").iter().any(|allowed| lies_in(url, allowed))
        && !is_blocked
    {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "Location '{url}' is not allowed by integration {}.",
            quote_identifier(integration)
        ))
        .with_code("003127", "23001")),
    }
}

/// `rights` are those of whoever chose the integration.
pub fn store_access(
    rights: &Rights,
    url: &str,
    options: &AccessOptions,
    integration: Option<&str>,
) -> Result<Access> {
    let text = |name| options.get(name).map(String::from);
    if let Some(name) = ["CREDENTIALS.AWS_ROLE", "AWS_ACCESS_POINT_ARN"]
        .into_iter()
        .find(|name| options.get(name).is_some())
    {
        return Err(Error::unsupported(name.trim_start_matches("CREDENTIALS."))
            .with_hint("Give keys, or use an integration under --cloud-identity."));
    } else if split_url(url).0 == "s3compat" && options.get("ENDPOINT").is_none() {
        return Err(Error::invalid(format!("'{url}' needs an ENDPOINT.")));
    }
    let is_known =
        |name: &String| ["AWS_KEY_ID", "AWS_SECRET_KEY", "AWS_TOKEN"].contains(&name.as_str());
    if options.get("CREDENTIALS").is_some_and(|it| it != "()")
        || !options.within("CREDENTIALS").0.keys().all(is_known)
    {
        return Err(Error::invalid(
            "CREDENTIALS are AWS_KEY_ID, AWS_SECRET_KEY and perhaps AWS_TOKEN, in parentheses.",
        ));
    }
    integration.map_or(Ok(()), |name| check_allowed(rights, name, url))?;
    let identity = match (text("CREDENTIALS.AWS_KEY_ID"), text("CREDENTIALS.AWS_SECRET_KEY")) {
        (Some(id), Some(secret)) => {
            Identity::Keys { id, secret, token: text("CREDENTIALS.AWS_TOKEN") }
        }
        _ if !options.within("CREDENTIALS").is_empty() => {
            return Err(Error::invalid("CREDENTIALS need both AWS_KEY_ID and AWS_SECRET_KEY."));
        }
        _ if integration.is_some() => Identity::Machine,
        _ => Identity::Anonymous,
    };
    let implied = options.get("ENCRYPTION.MASTER_KEY").map_or("NONE", |_| "AWS_CSE");
    let encryption = match &*options.get("ENCRYPTION.TYPE").unwrap_or(implied).to_uppercase() {
        "NONE" => None,
        "AWS_SSE_S3" => Some(Encryption::OwnKey),
        "AWS_SSE_KMS" => Some(Encryption::Kms { key: text("ENCRYPTION.KMS_KEY_ID") }),
        other => return Err(Error::unsupported(format_args!("ENCRYPTION of the type {other}"))),
    };
    Ok(Access { endpoint: text("ENDPOINT"), region: text("REGION"), identity, encryption })
}
