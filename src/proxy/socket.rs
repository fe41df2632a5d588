//! A client's socket, which keeps that client from tying up the proxy's time and memory.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Sleep;

use super::allowance::Allowance;

/// hyper doubles its buffer after each read that fills it, and keeps it for as long as the connection lasts.
const SMALL_READ: usize = (16 << 10) - 1;

/// A stream whose writes fail once they have been blocked for too long, and whose reads are small while memory is short.
pub struct Socket<S> {
    stream: S,
    patience: Duration,
    blocked: Option<Pin<Box<Sleep>>>,
    allowance: Arc<Allowance>,
}

impl<S> Socket<S> {
    pub fn new(stream: S, patience: Duration, allowance: Arc<Allowance>) -> Self {
        Self { stream, patience, blocked: None, allowance }
    }

    fn limit<T>(&mut self, context: &mut Context<'_>, write: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if write.is_ready() {
            self.blocked = None;
            return write;
        }
        ready!(self.blocked.get_or_insert_with(|| Box::pin(tokio::time::sleep(self.patience))).as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Socket<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if buffer.remaining() <= SMALL_READ || !self.allowance.is_crowded() {
            return Pin::new(&mut self.stream).poll_read(context, buffer);
        }
        let mut small = ReadBuf::new(buffer.initialize_unfilled_to(SMALL_READ));
        ready!(Pin::new(&mut self.stream).poll_read(context, &mut small))?;
        let length = small.filled().len();
        buffer.advance(length);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Socket<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.limit(context, write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.limit(context, write)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::telemetry::Metrics;

    fn allowance() -> Arc<Allowance> {
        Arc::new(Allowance::new(800, Metrics::new()))
    }

    #[tokio::test]
    async fn reads_are_small_only_while_much_is_buffered() {
        let ((near, mut far), allowance) = (tokio::io::duplex(100_000), allowance());
        let (mut near, mut buffer) = (Socket::new(near, Duration::MAX, Arc::clone(&allowance)), vec![0; 50_000]);
        far.write_all(&vec![7; 100_000]).await.unwrap();
        let mut share = allowance.share();
        assert!(share.grow(101));
        assert_eq!(near.read(&mut buffer).await.unwrap(), SMALL_READ);
        assert_eq!(buffer[SMALL_READ - 1..=SMALL_READ], [7, 0]);
        drop(share);
        assert_eq!(near.read(&mut buffer).await.unwrap(), 50_000);
    }

    #[tokio::test(start_paused = true)]
    async fn slow_reader_is_served_and_absent_reader_is_dropped() {
        let (near, mut far) = tokio::io::duplex(1);
        let mut near = Socket::new(near, Duration::from_mins(1), allowance());
        let reader = tokio::spawn(async move {
            for _ in 0..3 {
                tokio::time::sleep(Duration::from_secs(50)).await;
                far.read_u8().await.unwrap();
            }
            far
        });
        near.write_all(b"1234").await.unwrap();
        let _still_open = reader.await.unwrap();
        assert_eq!(near.write_all(b"5").await.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
