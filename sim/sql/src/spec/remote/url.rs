//! Connection URLs, as libpq writes them.

use std::str::FromStr;
use std::{env, fmt};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const DEFAULT_PORT: u16 = 5432;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// `postgres://[user[:password]@][host][:port][/database][?key=value&...]`.
///
/// The host is required, and is the directory of a Unix socket if it starts with `/`. The user
/// defaults to `PGUSER` or `USER`, and the password to `PGPASSWORD`.
#[derive(Clone, PartialEq, Eq)]
pub struct ServerUrl {
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) user: String,
    pub(super) password: Option<String>,
    pub(super) database: String,
}

impl FromStr for ServerUrl {
    type Err = String;

    /// No error message repeats `text`, which may contain a password.
    fn from_str(text: &str) -> Result<ServerUrl, String> {
        let rest = match text.trim().split_once("://") {
            Some((scheme, rest))
                if matches!(&*scheme.to_lowercase(), "postgres" | "postgresql") =>
            {
                rest
            }
            _ => return Err("expected postgres://USER@HOST:PORT/DATABASE".into()),
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (address, mut database) = rest.split_once('/').unwrap_or((rest, ""));
        let (mut user, mut password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let host_and_port = address.rsplit_once(':').filter(|_| !address.ends_with(']'));
        let (mut host, mut port) = host_and_port.unwrap_or((address, ""));
        for parameter in query.split_terminator('&') {
            match parameter.split_once('=').unwrap_or((parameter, "")) {
                ("host", value) => host = value,
                ("port", value) => port = value,
                ("user", value) => user = value,
                ("password", value) => password = value,
                ("dbname", value) => database = value,
                ("sslmode", "disable" | "allow" | "prefer") => {}
                ("sslmode", mode) => {
                    return Err(format!("sslmode={mode} needs TLS, which is not supported"));
                }
                _ => {
                    return Err(
                        "the parameters are host, port, user, password, dbname and sslmode".into(),
                    );
                }
            }
        }
        let decode = |text: &str| {
            let decoded = percent_decode_str(text).decode_utf8_lossy().into_owned();
            Some(decoded).filter(|it| !it.is_empty())
        };
        let read_variable = |name| env::var(name).ok();
        let default_user = || read_variable("PGUSER").or_else(|| read_variable("USER"));
        Ok(ServerUrl {
            host: decode(host.trim_matches(['[', ']'])).ok_or("the URL names no host")?,
            port: match port {
                "" => DEFAULT_PORT,
                _ => port
                    .parse()
                    .map_err(|_| "the port must be an integer up to 65535")?,
            },
            user: decode(user)
                .or_else(default_user)
                .ok_or("the URL names no user")?,
            password: decode(password).or_else(|| read_variable("PGPASSWORD")),
            database: decode(database).unwrap_or_else(|| "postgres".into()),
        })
    }
}

/// The URL without its password.
impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [user, host, database] =
            [&self.user, &self.host, &self.database].map(|it| utf8_percent_encode(it, ESCAPED));
        write!(f, "postgres://{user}@{host}:{}/{database}", self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::ServerUrl;

    #[test]
    fn urls_parse_and_print_without_password() {
        for (text, expected) in [
            (
                "postgres://ann:s%40@db.test/app",
                "postgres://ann@db.test:5432/app",
            ),
            (
                " PostgreSQL://ann@[::1]:6000 ",
                "postgres://ann@%3A%3A1:6000/postgres",
            ),
            (
                "postgres:///?host=/run/pg&user=a&password=s@",
                "postgres://a@%2Frun%2Fpg:5432/postgres",
            ),
        ] {
            let url: ServerUrl = text.parse().unwrap();
            assert_eq!(url.to_string(), expected);
            assert_eq!(expected.parse::<ServerUrl>().unwrap().host, url.host);
            assert!(!text.contains("s%40") || url.password.as_deref() == Some("s@"));
        }
    }

    #[test]
    fn invalid_urls_name_the_cause() {
        for (text, expected) in [
            ("mysql://ann@db.test", "expected postgres://"),
            ("postgres://ann@/app", "no host"),
            ("postgres://ann@db.test:x", "port"),
            ("postgres://ann@db.test?sslmode=require", "TLS"),
            ("postgres://ann@db.test?options=x", "parameters"),
        ] {
            let error = text.parse::<ServerUrl>().err().unwrap();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }
}
