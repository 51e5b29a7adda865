//! Messages wait here for the JavaScript thread, which takes many at a time.

use std::collections::VecDeque;

use super::message::{Attachment, Message};

/// Far below the longest string that JavaScript can hold.
const DELIVERY_BYTES: usize = 1 << 20;

/// ASCII's record separator, which JSON cannot hold. Each message is parsed alone, so one cannot spoil the rest.
const SEPARATOR: char = '\x1e';

#[derive(Default)]
pub struct Delivery {
    pub text: String,
    /// By the id that a message gives as its `attachment`.
    pub attachments: Vec<Option<Attachment>>,
}

#[derive(Default)]
pub struct Outbox {
    deliveries: VecDeque<Delivery>,
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        self.deliveries.is_empty()
    }

    pub fn push(&mut self, id: u32, message: Message) {
        let mut delivery = match self.deliveries.back() {
            Some(last) if last.text.len() < DELIVERY_BYTES => self.deliveries.pop_back().unwrap_or_default(),
            _ => Delivery::default(),
        };
        if !delivery.text.is_empty() {
            delivery.text.push(SEPARATOR);
        }
        if let Some(attachment) = message.write(id, delivery.attachments.len(), &mut delivery.text) {
            delivery.attachments.push(Some(attachment));
        }
        self.deliveries.push_back(delivery);
    }

    pub fn pop(&mut self) -> Option<Delivery> {
        self.deliveries.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::engine::Meta;

    #[test]
    fn messages_are_objects_that_name_their_attachments_and_hold_answers_as_they_came() {
        let mut outbox = Outbox::default();
        outbox.push(7, Message::chunks(Attachment::Text("{}".into()), Default::default()));
        outbox.push(8, Message::Answer { meta: &Meta::default(), json: "{ \"n\":\n1.50 }", vectors: None });
        outbox.push(9, Message::chunks(Attachment::Bytes(vec![1, 2, 3]), Default::default()));

        let Delivery { text, attachments } = outbox.pop().unwrap();
        let messages: Vec<Value> = text.split(SEPARATOR).map(|json| serde_json::from_str(json).unwrap()).collect();
        assert_eq!(messages[0], json!({ "id": 7, "kind": "chunks", "bytes": 2, "outputTokens": 0, "attachment": 0 }));
        assert_eq!(messages[1]["meta"], json!({ "source": "provider", "attempts": 0, "latency": 0.0, "queued": 0.0 }));
        assert!(text.contains("\"result\":{ \"n\":\n1.50 }"));
        assert_eq!(messages[2]["attachment"], 1);
        assert!(matches!(attachments[..], [Some(Attachment::Text(_)), Some(Attachment::Bytes(_))]));
        assert!(outbox.is_empty());
    }
}
