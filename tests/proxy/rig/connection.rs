//! One end of a connection, with just enough HTTP/1.1 to read what the proxy sends.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;

use super::TEST_TIMEOUT;

pub trait ReadWrite: Read + Write + Send {}
impl<T: Read + Write + Send> ReadWrite for T {}

pub struct RawConnection(BufReader<Box<dyn ReadWrite>>);

impl RawConnection {
    pub fn new(socket: TcpStream) -> Self {
        socket.set_nonblocking(false).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
        Self(BufReader::new(Box::new(socket)))
    }

    /// Puts a layer, such as TLS, on the connection.
    pub fn wrap<T: ReadWrite + 'static>(self, layer: impl FnOnce(Box<dyn ReadWrite>) -> T) -> Self {
        Self(BufReader::new(Box::new(layer(self.0.into_inner()))))
    }

    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        assert!(self.try_send(bytes), "the connection is closed");
    }

    pub fn try_send(&mut self, bytes: impl AsRef<[u8]>) -> bool {
        let writer = self.0.get_mut();
        writer.write_all(bytes.as_ref()).and_then(|()| writer.flush()).is_ok()
    }

    #[track_caller]
    pub fn send_chunk(&mut self, data: &[u8]) {
        self.send([format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat());
    }

    /// The lines up to and including the next blank one.
    #[track_caller]
    pub fn head(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(self.0.read_line(&mut head).unwrap() > 0, "closed after {head:?}");
        }
        head
    }

    #[track_caller]
    pub fn take(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    /// The next chunk: empty at a clean end, and `None` if the body was cut.
    #[track_caller]
    pub fn chunk(&mut self) -> Option<Vec<u8>> {
        if self.is_closed() {
            return None;
        }
        let mut size = String::new();
        self.0.read_line(&mut size).unwrap();
        let data = self.take(usize::from_str_radix(size.trim(), 16).unwrap());
        assert_eq!(self.take(2), b"\r\n");
        Some(data)
    }

    /// The rest of a chunked body, and whether it ended cleanly.
    #[track_caller]
    pub fn chunks(&mut self) -> (Vec<u8>, bool) {
        let mut body = Vec::new();
        loop {
            match self.chunk() {
                Some(data) if !data.is_empty() => body.extend(data),
                last => return (body, last.is_some()),
            }
        }
    }

    /// A head and its whole body.
    #[track_caller]
    pub fn message(&mut self) -> (String, Vec<u8>) {
        let head = self.head();
        let lower = head.to_lowercase();
        let length = lower.lines().find_map(|line| line.strip_prefix("content-length: "));
        let body = match length {
            Some(length) => self.take(length.parse().unwrap()),
            None if lower.contains("transfer-encoding: chunked") => {
                let (body, is_whole) = self.chunks();
                assert!(is_whole, "the body was cut");
                body
            }
            None => Vec::new(),
        };
        (head, body)
    }

    /// The status and the error type of one of the proxy's own answers.
    #[track_caller]
    pub fn error_response(&mut self) -> (u16, String) {
        let (head, body) = self.message();
        let error: serde_json::Value = serde_json::from_slice(&body).unwrap();
        (head[9..12].parse().unwrap(), error["error"]["type"].as_str().unwrap().to_owned())
    }

    /// Waits for a byte or for the end, and says which came.
    #[track_caller]
    pub fn is_closed(&mut self) -> bool {
        match self.0.fill_buf() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => panic!("nothing came"),
            next => next.map_or(true, <[u8]>::is_empty),
        }
    }
}
