//! What a certificate says about its holder.

use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;
use x509_parser::asn1_rs::ToDer;
use x509_parser::prelude::{AttributeTypeAndValue, FromDer, GeneralName, X509Certificate};
use zabra_auth::{ClientCertificate, generation};

/// The attributes that RFC 2253 has names for.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

pub fn parse<'a>(der: &'a CertificateDer<'_>) -> Option<X509Certificate<'a>> {
    X509Certificate::from_der(der).ok().map(|(_, certificate)| certificate)
}

/// Lower-case hex SHA-256.
pub fn fingerprint(der: &CertificateDer<'_>) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, der))
}

/// The subject as Java's `X500Principal.getName()` prints it, since x509 ACLs compare that text.
pub fn subject(der: &CertificateDer<'_>) -> Option<String> {
    let certificate = parse(der)?;
    let parts = certificate
        .subject()
        .iter()
        .map(|part| Some(part.iter().map(attribute).collect::<Option<Vec<_>>>()?.join("+")));
    let mut parts: Vec<_> = parts.collect::<Option<_>>()?;
    parts.reverse();
    Some(parts.join(","))
}

pub fn identify_client(der: &CertificateDer<'_>) -> Option<ClientCertificate> {
    let certificate = parse(der)?;
    let alternatives = certificate.subject_alternative_name().ok().flatten();
    let names = alternatives.iter().flat_map(|names| &names.value.general_names);
    let uris = names.filter_map(|name| match name {
        GeneralName::URI(uri) => Some(*uri),
        _ => None,
    });
    let generation = generation::find_in_uris(uris).to_owned();
    Some(ClientCertificate { subject: subject(der)?, generation })
}

fn attribute(attribute: &AttributeTypeAndValue<'_>) -> Option<String> {
    let oid = attribute.attr_type().to_id_string();
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == oid).map(|(_, keyword)| *keyword);
    Some(match (keyword, attribute.as_str()) {
        (Some(keyword), Ok(text)) => format!("{keyword}={}", escape(text)),
        _ => {
            let der = attribute.attr_value().to_der_vec().ok()?;
            format!("{}=#{}", keyword.unwrap_or(&oid), hex::encode(der))
        }
    })
}

fn escape(text: &str) -> String {
    let blank = [' ', '\r'];
    let inner =
        text.len() - text.trim_start_matches(blank).len()..text.trim_end_matches(blank).len();
    let escaped = |(at, c): (usize, char)| match c {
        '\0' => r"\00".to_owned(),
        _ if r#",=+<>#;"\"#.contains(c) || !inner.contains(&at) => format!(r"\{c}"),
        _ => c.to_string(),
    };
    text.char_indices().map(escaped).collect()
}

/// Whether the certificate is for `host`. As in Apache, whose guide makes certificates with no
/// alternative names, the common name counts when there are none.
pub fn names_host(der: &CertificateDer<'_>, host: &str) -> bool {
    let Some(certificate) = parse(der) else { return false };
    if let Ok(None) = certificate.subject_alternative_name() {
        let name = certificate.subject().iter_common_name().last();
        return name.is_some_and(|name| name.as_str().is_ok_and(|n| n.eq_ignore_ascii_case(host)));
    }
    let host = host.strip_suffix('.').unwrap_or(host);
    match (ParsedCertificate::try_from(der), ServerName::try_from(host)) {
        (Ok(parsed), Ok(name)) => rustls::client::verify_server_name(&parsed, &name).is_ok(),
        _ => false,
    }
}

/// Whether the certificate is an administrator's. No wildcard or common name can make it one.
pub fn names_admin(der: &CertificateDer<'_>) -> bool {
    has_dns_name(der, zabra_admin::ADMIN_NAME)
}

/// Whether the certificate may only take backups on the peer port, whatever its other names.
pub fn names_backup(der: &CertificateDer<'_>) -> bool {
    has_dns_name(der, zabra_admin::BACKUP_NAME)
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the certificate names {}, so it may only take backups; issue another for any other use",
    zabra_admin::BACKUP_NAME
)]
pub struct BackupOnly;

fn has_dns_name(der: &CertificateDer<'_>, name: &str) -> bool {
    parse(der).is_some_and(|certificate| {
        let names = certificate.subject_alternative_name().ok().flatten();
        names.is_some_and(|names| names.value.general_names.contains(&GeneralName::DNSName(name)))
    })
}
