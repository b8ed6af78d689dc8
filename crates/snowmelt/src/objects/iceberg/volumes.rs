//! External volumes and catalog integrations. They are account objects, whose nested options are kept flat.

use std::time::Duration;

use snowmelt_catalog::{AccountKey, AccountObject, Catalog, Object};
use snowmelt_sql::statement::{AccessOptions, AccountKind, has_login};
use snowmelt_stages::roots::split_url;
use snowmelt_types::{Error, Result, quote_identifier};

use crate::objects::stage::absolute_url;
use crate::session::context::StatementContext;
use crate::session::store_access::is_off;

const INTERVAL: &str = "REFRESH_INTERVAL_SECONDS";
const BASE_URL: &str = "STORAGE_LOCATIONS.1.STORAGE_BASE_URL";

#[rustfmt::skip]
const OF_LOCATIONS: &[&str] = &[
    "CREDENTIALS.AWS_KEY_ID", "CREDENTIALS.AWS_SECRET_KEY", "CREDENTIALS.AWS_TOKEN", "ENCRYPTION.KMS_KEY_ID", "ENCRYPTION.TYPE",
    "NAME", "REGION", "STORAGE_AWS_EXTERNAL_ID", "STORAGE_AWS_ROLE_ARN", "STORAGE_BASE_URL", "STORAGE_ENDPOINT", "STORAGE_PROVIDER",
];
#[rustfmt::skip]
const OF_CATALOGS: &[&str] = &[
    "CATALOG_NAMESPACE", "CATALOG_SOURCE", "ENABLED", INTERVAL, "TABLE_FORMAT",
    "REST_AUTHENTICATION.BEARER_TOKEN", "REST_AUTHENTICATION.OAUTH_ALLOWED_SCOPES", "REST_AUTHENTICATION.OAUTH_CLIENT_ID",
    "REST_AUTHENTICATION.OAUTH_CLIENT_SECRET", "REST_AUTHENTICATION.OAUTH_TOKEN_URI", "REST_AUTHENTICATION.TYPE",
    "REST_CONFIG.ACCESS_DELEGATION_MODE", "REST_CONFIG.CATALOG_API_TYPE", "REST_CONFIG.CATALOG_NAME", "REST_CONFIG.CATALOG_URI",
    "REST_CONFIG.PREFIX", "REST_CONFIG.WAREHOUSE",
];

/// Snowflake picks the one in its own region. We take the first.
pub fn active_location(volume: &AccessOptions) -> AccessOptions {
    volume.within("STORAGE_LOCATIONS.1")
}

/// An option's value in capitals, or nothing.
fn word(options: &AccessOptions, name: &str) -> String {
    options.get(name).unwrap_or_default().to_uppercase()
}

pub fn is_vended(catalog: &AccessOptions) -> bool {
    word(catalog, "REST_CONFIG.ACCESS_DELEGATION_MODE") == "VENDED_CREDENTIALS"
}

/// `None` if the integration is not for a catalog at all.
pub fn is_rest(integration: &AccessOptions) -> Option<bool> {
    integration.get("CATALOG_SOURCE").map(|source| !source.eq_ignore_ascii_case("OBJECT_STORE"))
}

pub fn refresh_interval(catalog: &Catalog, integration: &str) -> Duration {
    let found = catalog.account_object(&AccountKey::new(AccountKind::Integration, integration));
    Duration::from_secs(
        found.and_then(|(_, it)| it.options.get(INTERVAL)?.parse().ok()).unwrap_or(30),
    )
}

fn require(options: &AccessOptions, names: &[&str]) -> Result<()> {
    names
        .iter()
        .find(|name| options.get(name).is_none())
        .map_or(Ok(()), |name| Err(Error::invalid(format!("The option {name} is missing."))))
}

fn check_choice(options: &AccessOptions, name: &str, choices: &[&str]) -> Result<()> {
    match options.get(name).filter(|_| !choices.contains(&&*word(options, name))) {
        Some(other) => Err(Error::unsupported(format_args!("{name} = {other}"))
            .with_hint(format!("It can be {}.", choices.join(" or ")))),
        None => Ok(()),
    }
}

fn check_known<'a>(mut names: impl Iterator<Item = &'a String>, known: &[&str]) -> Result<()> {
    names
        .find(|name| !known.contains(&name.as_str()))
        .map_or(Ok(()), |name| Err(Error::unsupported(format_args!("the option {name}"))))
}

/// Checks a volume or a catalog integration after a change, and passes anything else. A local URL becomes absolute.
pub fn check_definition(
    cx: &StatementContext,
    old: Option<&AccountObject>,
    object: &mut AccountObject,
) -> Result<()> {
    let options = object.access();
    if object.key.is(AccountKind::ExternalVolume) {
        check_volume(&options)?;
        if let Some(url) = object
            .options
            .get_mut(BASE_URL)
            .filter(|url| old.and_then(|old| old.options.get(BASE_URL)) != Some(url))
        {
            *url = absolute_url(cx, url)?;
        }
    } else if object.key.is(AccountKind::Integration) && is_rest(&options).is_some() {
        check_catalog(&options)?;
    }
    Ok(())
}

fn check_volume(volume: &AccessOptions) -> Result<()> {
    check_choice(volume, "ALLOW_WRITES", &["TRUE", "FALSE"])?;
    check_known(
        volume.0.keys().filter(|name| !name.starts_with("STORAGE_LOCATIONS.")),
        &["ALLOW_WRITES"],
    )?;
    // The other locations are never used, but a key under a name that we do not know would not be hidden.
    (2..)
        .map(|number| volume.within(&format!("STORAGE_LOCATIONS.{number}")))
        .take_while(|it| !it.is_empty())
        .try_for_each(|it| {
            check_known(
                it.within("CREDENTIALS").0.keys(),
                &["AWS_KEY_ID", "AWS_SECRET_KEY", "AWS_TOKEN"],
            )
        })?;
    let location = active_location(volume);
    require(&location, &["NAME", "STORAGE_PROVIDER", "STORAGE_BASE_URL"])?;
    let (provider, url) =
        (word(&location, "STORAGE_PROVIDER"), location.get("STORAGE_BASE_URL").unwrap_or_default());
    let scheme = match &*provider {
        "LOCAL" => "file",
        "S3" => "s3",
        "S3COMPAT" => require(&location, &["STORAGE_ENDPOINT"]).map(|()| "s3compat")?,
        // As for a stage, only a local directory can stand for these.
        "GCS" | "AZURE" => return Ok(()),
        other => return Err(Error::unsupported(format_args!("STORAGE_PROVIDER = '{other}'"))),
    };
    match split_url(url).0 == scheme {
        true => check_known(location.0.keys(), OF_LOCATIONS),
        false => Err(Error::invalid(format!(
            "For STORAGE_PROVIDER = '{provider}', the URL starts with {scheme}://."
        ))),
    }
}

fn check_catalog(catalog: &AccessOptions) -> Result<()> {
    require(catalog, &["TABLE_FORMAT", "ENABLED"])?;
    check_choice(catalog, "CATALOG_SOURCE", &["OBJECT_STORE", "ICEBERG_REST", "POLARIS"])?;
    check_choice(catalog, "TABLE_FORMAT", &["ICEBERG"])?;
    check_choice(catalog, "ENABLED", &["TRUE", "FALSE"])?;
    check_choice(catalog, "REST_CONFIG.CATALOG_API_TYPE", &["PUBLIC"])?;
    check_choice(
        catalog,
        "REST_CONFIG.ACCESS_DELEGATION_MODE",
        &["EXTERNAL_VOLUME_CREDENTIALS", "VENDED_CREDENTIALS"],
    )?;
    check_choice(catalog, "REST_AUTHENTICATION.TYPE", &["BEARER", "OAUTH"])?;
    check_known(catalog.0.keys(), OF_CATALOGS)?;
    if catalog.0.iter().any(|(name, value)| name.ends_with("_URI") && has_login(value)) {
        return Err(Error::invalid("A URL cannot hold a login. Give it as REST_AUTHENTICATION."));
    }
    if catalog
        .get(INTERVAL)
        .is_some_and(|text| !text.parse().is_ok_and(|seconds| (1..=86_400).contains(&seconds)))
    {
        return Err(Error::invalid(format!("{INTERVAL} is 1 to 86400.")));
    }
    if is_rest(catalog) == Some(true) {
        require(catalog, &["REST_CONFIG.CATALOG_URI"])?;
    }
    let login = catalog.within("REST_AUTHENTICATION");
    match &*word(&login, "TYPE") {
        _ if login.is_empty() => Ok(()),
        "BEARER" => require(&login, &["BEARER_TOKEN"]),
        _ => require(&login, &["TYPE", "OAUTH_CLIENT_ID", "OAUTH_CLIENT_SECRET"]),
    }
}

pub fn check_allows_writes(name: &str, volume: &AccessOptions) -> Result<()> {
    match is_off(volume, "ALLOW_WRITES") {
        true => Err(Error::invalid(format!("The external volume {name} does not allow writes."))),
        false => Ok(()),
    }
}

/// Tables know their volume and their catalog by name.
pub fn check_not_in_use(catalog: &Catalog, key: &AccountKey) -> Result<()> {
    let uses = |object: &Object| {
        key.is(AccountKind::ExternalVolume)
            && object.properties.iceberg.as_ref().and_then(|it| it.volume()) == Some(&key.name)
            || key.is(AccountKind::Integration)
                && object.external_iceberg().is_some_and(|it| it.catalog == key.name)
    };
    match catalog.all().any(|object| uses(object) && catalog.live(object.id).is_some()) {
        true => Err(Error::invalid(format!(
            "{} cannot be dropped, replaced or renamed while Iceberg tables use it.",
            quote_identifier(&key.name)
        ))),
        false => Ok(()),
    }
}
