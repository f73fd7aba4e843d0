//! Reaching an upstream: certificates, names and addresses.

use std::net::{Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};

use rcgen::{BasicConstraints, IsCa};

use crate::rig::*;

/// What `openssl req -x509` makes: a certificate that is its own authority.
fn own_authority(name: &str) -> Certificates {
    Certificates::with(name, IsCa::Ca(BasicConstraints::Unconstrained))
}

/// Sends a request to `https://localhost`, and returns both ends, before the upstream's handshake.
fn call(trusted: &Certificates, keys: &str) -> (Proxy, RawConnection, RawConnection) {
    let upstream = Upstream::new();
    let config = upstream.route(&format!("ca_file: '{}', {keys}", trusted.path("cert.pem")));
    let proxy = Proxy::start(&config.replace("http://127.0.0.1", "https://localhost"));
    let client = proxy.send(&post(CHAT, STREAM_BODY));
    (proxy, client, upstream.accept())
}

#[test]
fn a_self_signed_certificate_works_if_ca_file_holds_it() {
    let certificate = own_authority("localhost");
    let (_proxy, client, upstream) = call(&certificate, "");
    let mut upstream = certificate.serve(upstream);
    upstream.message();
    Stream::begin(client, upstream).finish();
}

#[test]
fn a_self_signed_certificate_fails_if_it_is_another_one_or_for_another_name() {
    let (trusted, other, misnamed) =
        (own_authority("localhost"), own_authority("localhost"), own_authority("other.test"));
    for (trusted, served) in [(&trusted, &other), (&misnamed, &misnamed)] {
        let (_proxy, mut client, upstream) = call(trusted, "");
        assert!(served.serve(upstream).is_closed());
        assert_eq!(client.error_response(), (502, "upstream_tls".into()));
    }
}

#[test]
fn client_tls_identifies_the_proxy() {
    let (server, identity) = (Certificates::new(), Certificates::new());
    let (_proxy, client, upstream) = call(&server, &format!("client_{}", identity.setting()));
    let mut upstream = server.serve_only(&identity, upstream);
    upstream.message();
    Stream::begin(client, upstream).finish();

    let (_proxy, mut client, upstream) = call(&server, "");
    assert!(server.serve_only(&identity, upstream).is_closed());
    assert_eq!(client.error_response().0, 502);
}

#[test]
fn server_name_is_the_one_that_is_verified_and_leaves_the_host_header_alone() {
    let certificate = Certificates::with("model.test", IsCa::NoCa);
    let (_proxy, _client, upstream) = call(&certificate, "server_name: model.test");
    assert!(certificate.serve(upstream).head().contains("Host: localhost:"));
}

#[test]
fn host_header_replaces_the_host_or_keeps_the_clients() {
    for (setting, expected) in [("model.test:81", "model.test:81"), ("keep", "localhost")] {
        let rig = Rig::with("", &format!("host_header: '{setting}'"));
        let _client = rig.proxy.send(&post(CHAT, STREAM_BODY));
        let head = rig.upstream.accept().head();
        assert!(head.contains(&format!("Host: {expected}\r\n")), "{head}");
    }
}

#[test]
fn a_port_alone_listens_on_ipv4_and_on_ipv6_if_the_machine_has_it() {
    let proxy = Proxy::with_flags(command(), &["--listen", ":0"], &Upstream::new().route(""));
    let (port, has_ipv6) = (proxy.address.port(), TcpListener::bind("[::1]:0").is_ok());
    assert!(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok());
    assert_eq!(TcpStream::connect((Ipv6Addr::LOCALHOST, port)).is_ok(), has_ipv6);
}

/// The config has port 0, so only the connection itself shows where the route leads.
#[test]
fn a_request_is_not_sent_to_the_proxy_itself() {
    let proxy = Proxy::start(&Upstream::new().route(""));
    proxy.reload(&format!("routes: [{{name: r, upstream: 'http://{}'}}]", proxy.address), RELOADED);
    let mut client = proxy.send(&post(CHAT, STREAM_BODY));
    assert_eq!(client.error_response(), (508, "loop_detected".into()));
    proxy.expect("requests_total", 1);
}

#[test]
fn a_body_that_ends_with_its_tls_connection_is_whole_only_after_close_notify() {
    let certificate = Certificates::new();
    for (has_close_notify, outcome) in [(true, "ok"), (false, "truncated")] {
        let (proxy, mut client, upstream) = call(&certificate, "");
        let mut upstream = if has_close_notify {
            certificate.serve_with_close_notify(upstream)
        } else {
            certificate.serve(upstream)
        };
        upstream.message();
        upstream.send("HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n\r\nSome text");
        client.head();
        drop(upstream);
        assert_eq!(client.chunks(), (b"Some text".into(), has_close_notify));
        assert_eq!(proxy.record()["outcome"], outcome);
    }
}
