//! Decides the kind that each other error type gets when `?` makes an `Error` of it.

use std::fmt::{Debug, Display};
use std::io;

use super::{Error, ErrorKind, Outage, Pause, Problem};

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        let message = problem.to_string();
        Self::new(ErrorKind::Problem(problem), message)
    }
}

impl From<Outage> for Error {
    fn from(outage: Outage) -> Self {
        let message = outage.to_string();
        Self::new(ErrorKind::Outage(outage), message)
    }
}

impl From<Pause> for Error {
    fn from(pause: Pause) -> Self {
        let message = pause.to_string();
        Self::new(ErrorKind::Pause(pause), message)
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::new(ErrorKind::Other, message)
    }
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        Self::new(ErrorKind::Other, message)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::with_sources(ErrorKind::System(error.kind()), &error)
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(error: rustix::io::Errno) -> Self {
        io::Error::from(error).into()
    }
}

impl From<tempfile::PersistError> for Error {
    fn from(error: tempfile::PersistError) -> Self {
        Self::with_sources(ErrorKind::System(error.error.kind()), &error)
    }
}

impl From<walkdir::Error> for Error {
    fn from(error: walkdir::Error) -> Self {
        let kind = error.io_error().map_or(ErrorKind::Other, |cause| ErrorKind::System(cause.kind()));
        Self::with_sources(kind, &error)
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let kind = match &error {
            sqlx::Error::Io(cause) => ErrorKind::System(cause.kind()),
            _ => ErrorKind::Other,
        };
        Self::with_sources(kind, &error)
    }
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        // The library is the only repository that hone writes to, and only a write meets a lock.
        if error.code() == git2::ErrorCode::Locked {
            return Outage::LibraryLocked(error.message().into()).into();
        }
        Self::with_sources(ErrorKind::Other, &error)
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let is_connection_error = error.is_connect() || error.is_request() || error.is_body();
        let kind = if is_connection_error { ErrorKind::System(io::ErrorKind::Other) } else { ErrorKind::Other };
        Self::with_sources(kind, &error)
    }
}

impl<Kind: Clone + Debug + Display + PartialEq + 'static> From<async_nats::error::Error<Kind>> for Error {
    fn from(error: async_nats::error::Error<Kind>) -> Self {
        Self::with_sources(ErrorKind::Other, &error)
    }
}

/// Gives the kind `Other` to errors that neither waiting nor a setting is known to fix. Most mean malformed data.
macro_rules! convert_to_other {
    ($($error:ty,)*) => {
        $(impl From<$error> for Error {
            fn from(error: $error) -> Self {
                Self::with_sources(ErrorKind::Other, &error)
            }
        })*
    };
}

convert_to_other! {
    aho_corasick::BuildError,
    anydoc::ConvertError,
    blake3::HexError,
    calamine::XlsxError,
    csv::Error,
    csv::IntoInnerError<csv::Writer<Vec<u8>>>,
    getrandom::Error,
    globset::Error,
    html2text::Error,
    http::header::InvalidHeaderName,
    http::header::InvalidHeaderValue,
    indicatif::style::TemplateError,
    parquet::errors::ParquetError,
    regex::Error,
    roxmltree::Error,
    rust_xlsxwriter::XlsxError,
    serde_json::Error,
    serde_yaml::Error,
    sqlx::migrate::MigrateError,
    statrs::distribution::BinomialError,
    std::array::TryFromSliceError,
    std::convert::Infallible,
    std::fmt::Error,
    std::num::ParseIntError,
    std::num::TryFromIntError,
    std::path::StripPrefixError,
    std::string::FromUtf8Error,
    std::time::SystemTimeError,
    tantivy::TantivyError,
    tantivy::directory::error::OpenDirectoryError,
    tantivy::directory::error::OpenReadError,
    tera::Error,
    tokio::sync::oneshot::error::RecvError,
    tokio::sync::watch::error::RecvError,
    tokio::task::JoinError,
    tokio::time::error::Elapsed,
    toml::ser::Error,
    toml_edit::TomlError,
    zip::result::ZipError,
}

#[cfg(target_os = "linux")]
convert_to_other! {
    landlock::RulesetError,
    seccompiler::BackendError,
    seccompiler::Error,
}
