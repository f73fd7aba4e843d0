//! The timeouts of a client connection, as opposed to those of a request. It reads no clock.

use std::time::{Duration, Instant};

/// A handshake takes a few round trips, so this is only reached by a client that has stopped.
const TLS_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// From the connection's start, or from the first byte of a later request, to the end of its head.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// Longer than the idle timeouts of load balancers (60 s, or 600 s at Google), so they close first.
const KEEP_ALIVE_TIMEOUT: Duration = Duration::from_mins(11);
/// How long a client may go on sending after its last response. It is nginx's `lingering_time`.
const LINGER_TIMEOUT: Duration = Duration::from_secs(30);

/// During a drain, an idle HTTP/1 connection is kept this long, for a request already on its way.
const DRAIN_KEEP_ALIVE_TIMEOUT: Duration = Duration::from_millis(100);
/// During a drain, this replaces [`HEADER_TIMEOUT`].
const DRAIN_HEADER_TIMEOUT: Duration = Duration::from_secs(1);
/// How long an idle HTTP/2 client may leave a GOAWAY unanswered.
const GO_AWAY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Close,
    SendGoAway,
}

/// The frame with which an HTTP/2 connection's drain begins.
#[derive(Clone, Copy, PartialEq)]
enum GoAway {
    NotSent,
    Sent(Instant),
    Acknowledged,
}

pub struct ConnectionTimeouts {
    is_http2: bool,
    open_requests: usize,
    idle_since: Instant,
    tls_handshake_since: Option<Instant>,
    awaiting_head_since: Option<Instant>,
    write_blocked_since: Option<Instant>,
    lingering_since: Option<Instant>,
    go_away: GoAway,
}

impl ConnectionTimeouts {
    pub fn new(now: Instant) -> Self {
        Self {
            is_http2: false,
            open_requests: 0,
            idle_since: now,
            tls_handshake_since: None,
            awaiting_head_since: Some(now),
            write_blocked_since: None,
            lingering_since: None,
            go_away: GoAway::NotSent,
        }
    }

    pub fn is_http2(&self) -> bool {
        self.is_http2
    }

    pub fn is_write_blocked(&self) -> bool {
        self.write_blocked_since.is_some()
    }

    pub fn write_blocked_since(&self) -> Option<Instant> {
        self.write_blocked_since
    }

    pub fn on_tls_handshake_start(&mut self, now: Instant) {
        self.tls_handshake_since = Some(now);
    }

    /// Any TLS handshake is over, and the protocol is known.
    pub fn on_handshake_end(&mut self, is_http2: bool) {
        self.tls_handshake_since = None;
        self.is_http2 = is_http2;
        if is_http2 {
            self.awaiting_head_since = None;
        }
    }

    pub fn on_request_start(&mut self) {
        self.open_requests += 1;
        self.awaiting_head_since = None;
    }

    pub fn on_request_end(&mut self, now: Instant) {
        self.open_requests -= 1;
        self.idle_since = now;
    }

    pub fn on_read(&mut self, now: Instant) {
        if self.go_away != GoAway::NotSent {
            self.go_away = GoAway::Acknowledged;
        }
        // In HTTP/2, bytes between requests may be pings or settings.
        if self.open_requests == 0 && !self.is_http2 {
            self.awaiting_head_since.get_or_insert(now);
        }
    }

    pub fn on_write(&mut self) {
        self.write_blocked_since = None;
    }

    pub fn on_write_blocked(&mut self, now: Instant) {
        self.write_blocked_since.get_or_insert(now);
    }

    /// The last response has been sent, and the connection is only waiting to close.
    pub fn on_linger_start(&mut self, now: Instant) {
        self.lingering_since = Some(now);
    }

    /// `is_closing_idle` is true in the last stage of a drain, once the listener has closed.
    pub fn check(
        &mut self,
        now: Instant,
        client_timeout: Duration,
        is_closing_idle: bool,
    ) -> Option<Action> {
        let is_idle = self.open_requests == 0 && !self.is_write_blocked();
        let is_between_http1_requests = !self.is_http2 && self.awaiting_head_since.is_none();
        let header_timeout = if is_closing_idle { DRAIN_HEADER_TIMEOUT } else { HEADER_TIMEOUT };
        let keep_alive_timeout = if is_closing_idle && is_between_http1_requests {
            DRAIN_KEEP_ALIVE_TIMEOUT
        } else {
            KEEP_ALIVE_TIMEOUT
        };
        // Once the client has answered, hyper closes the connection. Only it knows whether flow
        // control is still holding back the end of a response.
        let go_away_unanswered_since = match self.go_away {
            GoAway::Sent(since) if is_idle => Some(since),
            _ => None,
        };
        let timers = [
            (self.tls_handshake_since, TLS_HANDSHAKE_TIMEOUT),
            (self.awaiting_head_since, header_timeout),
            (is_idle.then_some(self.idle_since), keep_alive_timeout),
            (self.write_blocked_since, client_timeout),
            (self.lingering_since, LINGER_TIMEOUT),
            (go_away_unanswered_since, GO_AWAY_TIMEOUT),
        ];
        if timers.iter().any(|(since, timeout)| since.is_some_and(|since| now >= since + *timeout))
        {
            return Some(Action::Close);
        }
        if is_closing_idle && self.is_http2 && self.go_away == GoAway::NotSent {
            self.go_away = GoAway::Sent(now);
            return Some(Action::SendGoAway);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLIENT_TIMEOUT: Duration = Duration::from_mins(15);
    const SERVING: bool = false;
    const DRAINING: bool = true;

    fn secs(seconds: f64) -> Duration {
        Duration::from_secs_f64(seconds)
    }

    /// A connection whose one request has ended at the time that is returned.
    fn after_a_request(is_http2: bool) -> (ConnectionTimeouts, Instant) {
        let start = Instant::now();
        let mut connection = ConnectionTimeouts::new(start);
        connection.on_handshake_end(is_http2);
        connection.on_request_start();
        connection.on_request_end(start + secs(5.0));
        (connection, start + secs(5.0))
    }

    #[track_caller]
    fn assert_closes_at(connection: &mut ConnectionTimeouts, at: Instant, is_closing_idle: bool) {
        let just_before = at - Duration::from_millis(1);
        assert_eq!(connection.check(just_before, CLIENT_TIMEOUT, is_closing_idle), None);
        assert_eq!(connection.check(at, CLIENT_TIMEOUT, is_closing_idle), Some(Action::Close));
    }

    #[test]
    fn a_tls_handshake_gets_ten_seconds_and_the_first_head_thirty() {
        let start = Instant::now();
        let mut connection = ConnectionTimeouts::new(start);
        connection.on_tls_handshake_start(start);
        assert_closes_at(&mut connection, start + secs(10.0), SERVING);
        connection.on_handshake_end(false);
        assert_closes_at(&mut connection, start + secs(30.0), SERVING);
    }

    #[test]
    fn a_later_head_gets_thirty_seconds_from_its_first_byte() {
        let (mut connection, end) = after_a_request(false);
        connection.on_read(end + secs(100.0));
        connection.on_read(end + secs(120.0));
        assert_closes_at(&mut connection, end + secs(130.0), SERVING);
    }

    #[test]
    fn an_idle_connection_is_kept_for_eleven_minutes_even_if_it_pings() {
        let (mut http1, end) = after_a_request(false);
        assert_closes_at(&mut http1, end + secs(660.0), SERVING);
        let (mut http2, end) = after_a_request(true);
        http2.on_read(end + secs(100.0));
        assert_closes_at(&mut http2, end + secs(660.0), SERVING);
    }

    #[test]
    fn an_open_request_keeps_the_connection_until_a_write_has_been_blocked_for_the_timeout() {
        let (mut connection, end) = after_a_request(false);
        connection.on_request_start();
        connection.on_write_blocked(end);
        connection.on_write();
        let later = end + Duration::from_hours(24);
        assert_eq!(connection.check(later, CLIENT_TIMEOUT, DRAINING), None);
        connection.on_write_blocked(later);
        connection.on_write_blocked(later + secs(60.0));
        assert_closes_at(&mut connection, later + CLIENT_TIMEOUT, SERVING);
    }

    #[test]
    fn a_closing_connection_lingers_for_thirty_seconds() {
        let (mut connection, end) = after_a_request(false);
        connection.on_linger_start(end);
        connection.on_read(end + secs(20.0));
        assert_closes_at(&mut connection, end + secs(30.0), SERVING);
    }

    #[test]
    fn a_drain_closes_an_idle_connection_soon_but_waits_a_second_for_a_head() {
        let (mut idle, end) = after_a_request(false);
        assert_closes_at(&mut idle, end + Duration::from_millis(100), DRAINING);
        let (mut sending, end) = after_a_request(false);
        sending.on_read(end);
        assert_closes_at(&mut sending, end + secs(1.0), DRAINING);
    }

    #[test]
    fn a_drain_sends_one_goaway_and_waits_thirty_seconds_for_its_answer() {
        let (mut connection, end) = after_a_request(true);
        assert_eq!(connection.check(end, CLIENT_TIMEOUT, DRAINING), Some(Action::SendGoAway));
        assert_closes_at(&mut connection, end + secs(30.0), DRAINING);
        connection.on_read(end + secs(1.0));
        assert_eq!(connection.check(end + secs(60.0), CLIENT_TIMEOUT, DRAINING), None);
    }
}
