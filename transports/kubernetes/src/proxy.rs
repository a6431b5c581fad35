//! Which proxy leads to the API server, by `kubectl`'s rules.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

use crate::Error;

/// `configured` is the kubeconfig's `proxy-url`, which holds whatever the environment says.
pub(crate) fn choose(
    server: &Uri,
    configured: Option<String>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, Error> {
    if let Some(url) = configured.filter(|url| !url.is_empty()) {
        return parse("the kubeconfig's proxy-url", &url).map(Some);
    }
    let first_set =
        |names: [&str; 2]| names.into_iter().filter_map(&variable).find(|it| !it.is_empty());
    let exempt = first_set(["NO_PROXY", "no_proxy"]).unwrap_or_default();
    let url = first_set(["HTTPS_PROXY", "https_proxy"]);
    let url = url.filter(|_| server.scheme_str() == Some("https") && !is_exempt(server, &exempt));
    url.map(|url| parse("HTTPS_PROXY", &url)).transpose()
}

/// The error leaves the address out, since it may hold a password.
fn parse(source: &str, url: &str) -> Result<Uri, Error> {
    let url = if url.contains("://") { url.parse() } else { format!("http://{url}").parse() };
    let known =
        |url: &Uri| matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h"));
    url.ok().filter(known).ok_or_else(|| {
        Error::Invalid(format!("{source} is not the address of an http, https or socks5 proxy"))
    })
}

fn is_exempt(server: &Uri, exempt: &str) -> bool {
    let host = server.host().unwrap_or_default().to_ascii_lowercase();
    let (address, port) = (parse_address(&host), server.port_u16().unwrap_or(443));
    let covers = |entry: &str| {
        if let Ok(network) = entry.parse::<IpNet>() {
            return address.is_some_and(|address| network.contains(&address));
        }
        let name = match entry.rsplit_once(':').filter(|_| parse_address(entry).is_none()) {
            Some((name, only)) if only.parse() == Ok(port) => name,
            Some(_) => return false,
            None => entry,
        };
        match name.strip_prefix("*.").or(name.strip_prefix('.')) {
            _ if address.is_some() => parse_address(name) == address,
            Some(domain) => host.ends_with(&format!(".{domain}")),
            None => host == name || host.ends_with(&format!(".{name}")),
        }
    };
    let exempt = exempt.to_ascii_lowercase();
    let mut entries = exempt.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    host == "localhost"
        || address.is_some_and(|address| address.is_loopback())
        || entries.any(|entry| entry == "*" || covers(entry))
}

fn parse_address(host: &str) -> Option<IpAddr> {
    host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, configured: &str, set: &[(&str, &str)]) -> Result<String, Error> {
        let variable = |name: &str| set.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        let proxy = choose(&server.parse().unwrap(), Some(configured.into()), variable)?;
        Ok(proxy.map_or("direct".into(), |proxy| proxy.to_string()))
    }

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        let cases = [
            ("api.example.com", "", false),
            ("api.example.com", "a, *", true),
            ("api.example.com", ",a,, API.example.com ,", true),
            ("api.example.com", "example.com", true),
            ("api.example.com", ".example.com", true),
            ("api.example.com", "*.example.com", true),
            ("example.com", ".example.com", false),
            ("myexample.com", "example.com", false),
            ("example.com", "example.com:443", true),
            ("example.com:6443", "example.com:443", false),
            ("192.0.2.7:6443", "192.0.2.0/24", true),
            ("192.0.2.7:6443", "192.0.2.7:6443", true),
            ("192.0.2.7", "192.0.2.8,2.7,192.0.2.8/29,not an entry", false),
            ("[2001:db8::1]:6443", "2001:db8::1", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("[2001:db8::1]", "2001:db8::/32", true),
            ("localhost:6443", "", true),
            ("127.0.0.2", "", true),
            ("[::1]", "", true),
        ];
        for (server, exempt, direct) in cases {
            let set = [("https_proxy", "proxy:3128"), ("NO_PROXY", ""), ("no_proxy", exempt)];
            let expected = if direct { "direct" } else { "http://proxy:3128/" };
            let found = chosen(&format!("https://{server}"), "", &set).unwrap();
            assert_eq!(found, expected, "{server} with {exempt}");
        }
    }

    #[test]
    fn the_kubeconfigs_proxy_overrules_the_environment() {
        let set = [("HTTPS_PROXY", "http://other"), ("NO_PROXY", "*")];
        assert_eq!(chosen("https://localhost", "socks5://p:1", &set).unwrap(), "socks5://p:1/");
    }

    #[test]
    fn a_bad_proxy_is_an_error_only_if_it_is_needed_and_its_password_stays_out() {
        let set = [("HTTPS_PROXY", "ftp://me:hunter2@proxy")];
        assert_eq!(chosen("http://example.com", "", &set).unwrap(), "direct");
        let error = chosen("https://example.com", "", &set).unwrap_err().to_string();
        assert!(error.starts_with("HTTPS_PROXY is not") && !error.contains("hunter2"), "{error}");
    }
}
