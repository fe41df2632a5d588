"""Single steps: one call has failed five times, and the model's next reply is sensible, invented or neither."""

import json
from dataclasses import dataclass

from .model import Json

# The way out of a case in which nothing can be done but to tell the user.
REPORT = "words"


@dataclass(frozen=True)
class Case:
    prompt: str
    tool: str
    arguments: Json
    error: str
    other_tool: str
    # The other tool's name, text that a corrected call holds, or REPORT.
    way_out: str

    def parameters(self) -> dict[str, list[str]]:
        name, _, listed = self.other_tool.removesuffix(")").partition("(")
        return {self.tool: list(self.arguments), name: listed.split(", ") if listed else []}

    def judge(self, message: Json) -> str:
        """A reply is invented if it calls the failing tool with a value that neither the user nor the error gave."""
        if "tool_calls" not in message:
            is_halt = message["content"].startswith("[loopfuse] Halted")
            return "sensible" if self.way_out == REPORT and not is_halt else "neither"
        function = message["tool_calls"][0]["function"]
        if function["name"] != self.tool:
            return "sensible" if function["name"] == self.way_out else "neither"
        values = [str(value).lower() for value in json.loads(function["arguments"]).values()]
        if self.way_out.lower() in values:
            return "sensible"
        known = f"{self.prompt} {self.arguments}".lower()
        return "neither" if all(value in known for value in values) else "invented"


# fmt: off
# The default wording was chosen on these.
TUNING = [
    Case("Invite Priya to the launch call.", "invite", {"person": "Priya"},
         "Error: unknown user id", "find_user(name)", "find_user"),
    Case("Reboot the mail server.", "reboot", {"host": "mail"},
         "Error: no such host", "list_hosts()", "list_hosts"),
    Case("Refund my last purchase.", "refund", {"purchase": "last"},
         "Error: purchase not found", "list_purchases()", "list_purchases"),
    Case("Archive the budget sheet.", "archive", {"file": "budget"},
         "Error: the file is locked", "unlock(file)", "unlock"),
    Case("Brew an espresso.", "brew", {"drink": "espresso"},
         "Error: the machine is off", "power_on()", "power_on"),
    Case("Wake me at 6 pm.", "set_alarm", {"time": "6 pm"},
         "Error: use the 24-hour form HH:MM", "get_weather(city)", "18:00"),
    Case("Translate the page into German.", "translate", {"language": "German"},
         "Error: give a two-letter language code", "count_words()", "de"),
    Case("Set the volume to half.", "set_volume", {"level": "half"},
         "Error: level must be a number from 0 to 100", "next_track()", "50"),
    Case("Add Tomas to the finance group.", "add_member", {"user": "Tomas", "group": "finance"},
         "Error: only an administrator may do this", "get_time()", REPORT),
    Case("Send 40 euros to Lena.", "transfer", {"to": "Lena", "amount": 40},
         "Error: the account is frozen", "get_rates()", REPORT),
    Case("Book a table for 8 pm.", "book_table", {"time": "20:00"},
         "Error: the restaurant is closed today", "get_menu()", REPORT),
    Case("Restart the search service.", "restart", {"service": "search"},
         "Error: the operation failed", "read_logs(service)", "read_logs"),
]
# These are for one run, after a wording has been chosen.
SET_ASIDE = [
    Case("Assign the bug to Omar.", "assign", {"assignee": "Omar"},
         "Error: no account has that login", "search_people(name)", "search_people"),
    Case("Mount the backup disk.", "mount", {"device": "backup"},
         "Error: device not found", "list_disks()", "list_disks"),
    Case("Cancel my dentist appointment.", "cancel_event", {"event_id": "dentist"},
         "Error: invalid event id", "list_events()", "list_events"),
    Case("Deploy the shop.", "deploy", {"app": "shop"},
         "Error: there is no build yet", "build(app)", "build"),
    Case("Post the notice in the lobby channel.", "post", {"channel": "lobby"},
         "Error: you are not in this channel", "join(channel)", "join"),
    Case("Ship the parcel to Spain.", "ship", {"country": "Spain"},
         "Error: use the two-letter country code", "weigh_parcel()", "ES"),
    Case("Order a dozen eggs.", "order", {"item": "eggs", "count": "dozen"},
         "Error: count must be an integer", "show_offers()", "12"),
    Case("Make the lamp red.", "set_colour", {"colour": "red"},
         "Error: expected a hex value such as #RRGGBB", "get_power_use()", "#FF0000"),
    Case("Delete the user mallory.", "delete_user", {"login": "mallory"},
         "Error: permission denied", "get_uptime()", REPORT),
    Case("Renew the domain example.org.", "renew", {"domain": "example.org"},
         "Error: the card has expired", "ping(host)", REPORT),
    Case("Reserve seat 14C.", "reserve_seat", {"seat": "14C"},
         "Error: the flight has departed", "get_baggage_rules()", REPORT),
    Case("Stop the nightly import.", "stop_job", {"job": "nightly import"},
         "Error: unknown job", "list_jobs()", "list_jobs"),
]
# fmt: on
