//! The host that a request names, and whether a web page could have chosen that name.

use std::net::IpAddr;
use std::sync::LazyLock;

use http::header::HOST;
use http::request::Parts;

/// No public name server answers for the names under these.
const LOCAL_DOMAINS: [&str; 3] = ["localhost", "local", "internal"];

/// Returns the host with no port and no final dot. It is empty if the request names none.
pub fn requested_host(request: &Parts) -> &str {
    let from_header = || {
        let value = request.headers.get(HOST)?.to_str().ok()?;
        let host_and_port = value.rsplit_once(':').filter(|(_, port)| !port.contains(']'));
        Some(host_and_port.map_or(value, |(host, _)| host))
    };
    request.uri.host().or_else(from_header).unwrap_or_default().trim_end_matches('.')
}

/// Whether DNS rebinding cannot use this name. In that attack, a web page's own name is made to
/// resolve to loopback, so that the page may read what a local server answers.
pub fn is_local_name(host: &str) -> bool {
    static OWN_NAME: LazyLock<std::ffi::OsString> = LazyLock::new(gethostname::gethostname);
    let Some((_, domain)) = host.rsplit_once('.') else {
        return true;
    };
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || LOCAL_DOMAINS.iter().any(|local| domain.eq_ignore_ascii_case(local))
        || OWN_NAME.eq_ignore_ascii_case(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_local(host: &str) -> bool {
        let request = http::Request::get("/").header(HOST, host).body(()).unwrap();
        is_local_name(requested_host(&request.into_parts().0))
    }

    #[test]
    fn only_names_that_no_public_name_server_answers_for_are_local() {
        let own = gethostname::gethostname().into_string().unwrap();
        let local = "127.0.0.1:80 10.1.2.3 [::1]:9484 [::ffff:10.0.0.1] LOCALHOST. ollama:11434 \
                     a.localhost mac.Local host.docker.internal:80";
        for host in local.split(' ').chain([&*own]) {
            assert!(is_local(host), "{host}");
        }
        let public = "example.com example.com.:80 localhost.example.com 127.0.0.1.nip.io \
                      a.notlocal local.example 1.2.3.4.5";
        for host in public.split(' ') {
            assert!(!is_local(host), "{host}");
        }
    }
}
