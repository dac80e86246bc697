//! Just enough of a blocking HTTP client for the tests and the benchmark. Dropping it hangs up.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(server: SocketAddr) -> io::Result<Client> {
        let stream = TcpStream::connect(server)?;
        stream.set_nodelay(true)?;
        Ok(Client(BufReader::new(stream)))
    }

    /// The status and the text of the reply.
    pub fn get(&mut self, path: &str) -> io::Result<(u16, String)> {
        self.send(path)?;
        self.receive()
    }

    /// Sends a request without waiting for its reply.
    pub fn send(&mut self, path: &str) -> io::Result<()> {
        self.0.get_mut().write_all(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes())
    }

    /// Waits for the reply to the oldest request.
    pub fn receive(&mut self) -> io::Result<(u16, String)> {
        let lines = self.0.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head = lines.collect::<io::Result<Vec<String>>>()?;
        let status = head.first().and_then(|line| line.split(' ').nth(1)?.parse().ok());
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let (status, length) =
            status.zip(length).ok_or_else(|| io::Error::other(format!("not an HTTP reply: {head:?}")))?;
        let mut text = String::new();
        self.0.by_ref().take(length).read_to_string(&mut text)?;
        Ok((status, text.trim_end().to_owned()))
    }
}
