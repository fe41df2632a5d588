//! Watch a loop being stopped, with no API key: `cargo run --example demo`.
//!
//! A scripted model asks for the same failing command for ever, and a naive agent runs whatever it is asked to. The
//! real proxy stands between them.

use std::error::Error;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, ExitCode, Stdio};

use serde_json::{Value, json};

type Fallible<T> = Result<T, Box<dyn Error>>;

/// More steps than the proxy lets this loop take.
const MAX_STEPS: u32 = 20;

fn main() -> Fallible<ExitCode> {
    // Started with arguments, this program is the proxy.
    if std::env::args().len() > 1 {
        return Ok(loopfuse::main());
    }
    let model = TcpListener::bind("127.0.0.1:0")?;
    let upstream = format!("http://{}", model.local_addr()?);
    std::thread::spawn(move || (1..).zip(model.incoming().flatten()).try_for_each(|(n, call)| answer(&call, n).ok()));

    let mut proxy = Command::new(std::env::current_exe()?)
        .args(["serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0", "--upstream", &upstream])
        .env_clear()
        .env("LOOPFUSE_LOG__LEVEL", "off")
        .stdout(Stdio::piped())
        .spawn()?;
    let mut announced = String::new();
    BufReader::new(proxy.stdout.as_mut().ok_or("the proxy has no output")?).read_line(&mut announced)?;
    let halted = announced
        .trim()
        .split_once("http://")
        .ok_or("the proxy did not start".into())
        .and_then(|(_, at)| run_agent(at));
    proxy.kill()?;
    proxy.wait()?;
    Ok(if halted? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Runs calls until a reply has none. Returns whether that reply was a halt.
fn run_agent(proxy: &str) -> Fallible<bool> {
    let mut messages = vec![json!({"role": "user", "content": "Make the tests pass."})];
    println!("user    Make the tests pass.");
    for _ in 0..MAX_STEPS {
        let connection = TcpStream::connect(proxy)?;
        let request = json!({"model": "scripted", "temperature": 0, "messages": messages});
        send(&connection, "POST /v1/chat/completions HTTP/1.1\r\nhost: demo", &request)?;
        let reply = receive(&connection)?["choices"][0]["message"].take();
        let text = reply["content"].as_str().unwrap_or_default().trim();
        if !text.is_empty() {
            println!("user  < {text}");
        }
        let Some(id) = reply["tool_calls"][0]["id"].as_str() else { return Ok(text.starts_with("[loopfuse]")) };
        let output = "ModuleNotFoundError: No module named 'requests'";
        println!("agent   $ pytest -> {output}");
        let result = json!({"role": "tool", "tool_call_id": id, "content": output});
        messages.extend([reply, result]);
    }
    Ok(false)
}

/// Answers the `number`-th model call with the same command as ever, and shows what the proxy told the model.
fn answer(connection: &TcpStream, number: u32) -> Fallible<()> {
    let request = receive(connection)?;
    let last = request["messages"].as_array().and_then(|messages| messages.last()?["content"].as_str());
    if request["temperature"] != 0 {
        println!("model < its reply was withheld; asked again at temperature {}", request["temperature"]);
    } else if let Some((_, note)) = last.and_then(|text| text.split_once("[loopfuse]")) {
        println!("model < [loopfuse]{note}");
    }
    let function = json!({"name": "bash", "arguments": "{\"command\": \"pytest\"}"});
    let calls = json!([{"id": format!("call_{number}"), "type": "function", "function": function}]);
    let message = json!({"role": "assistant", "content": null, "tool_calls": calls});
    send(connection, "HTTP/1.1 200 OK", &json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]}))
}

fn send(mut connection: &TcpStream, start: &str, body: &Value) -> Fallible<()> {
    let body = body.to_string();
    let head =
        format!("{start}\r\nconnection: close\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
    Ok(connection.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?)
}

fn receive(connection: &TcpStream) -> Fallible<Value> {
    let mut reader = BufReader::new(connection);
    let mut length = 0;
    for line in reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()) {
        length = line.strip_prefix("content-length: ").map_or(Ok(length), str::parse)?;
    }
    Ok(serde_json::from_reader(reader.take(length))?)
}
