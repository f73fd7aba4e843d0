//! Holds a stream's output for a tokenizer, and releases it in batches of bounded size.

/// The most text in one batch, and about the most that a stream holds between reads.
pub const MAX_BATCH_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct TextBuffer(Vec<u8>);

impl TextBuffer {
    pub fn push(&mut self, text: &[u8]) {
        self.0.extend_from_slice(text);
    }

    /// Emits batches until no more than one is left.
    pub fn take_full_batches(&mut self, mut emit: impl FnMut(String)) {
        if self.0.len() <= MAX_BATCH_BYTES {
            return;
        }
        let mut rest = self.0.as_slice();
        while let Some(window) = rest.get(..=MAX_BATCH_BYTES) {
            let batch;
            (batch, rest) = rest.split_at(boundary(window));
            emit(String::from_utf8_lossy(batch).into_owned());
        }
        self.0 = rest.to_vec();
    }

    pub fn into_last_batch(self) -> String {
        String::from_utf8_lossy(&self.0).into_owned()
    }
}

/// Where a split changes the token count least: before a word's leading space, else between
/// characters.
fn boundary(window: &[u8]) -> usize {
    let last_where = |is_good: &dyn Fn(usize) -> bool| {
        (MAX_BATCH_BYTES / 2..=MAX_BATCH_BYTES).rfind(|&at| is_good(at))
    };
    let starts_word = |at: usize| window[at] == b' ' && !window[at - 1].is_ascii_whitespace();
    let starts_character = |at: usize| window[at] & 0xc0 != 0x80;
    last_where(&starts_word).or_else(|| last_where(&starts_character)).unwrap_or(MAX_BATCH_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batches(text: &str) -> Vec<String> {
        let (mut buffer, mut batches) = (TextBuffer::default(), Vec::new());
        buffer.push(text.as_bytes());
        buffer.take_full_batches(|batch| batches.push(batch));
        batches.push(buffer.into_last_batch());
        assert_eq!(batches.concat(), text);
        assert!(batches.len() > 2 && batches.iter().all(|batch| batch.len() <= MAX_BATCH_BYTES));
        batches
    }

    #[test]
    fn batches_begin_at_words() {
        assert!(batches(&" streams".repeat(9000)).iter().all(|batch| batch.starts_with(" s")));
    }

    #[test]
    fn text_without_spaces_is_split_between_characters() {
        assert!(batches(&"流".repeat(20_000)).iter().all(|batch| batch.starts_with('流')));
    }
}
