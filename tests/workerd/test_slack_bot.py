import signal
import sys

from tests.support.callers import eventually
from tests.support.slack_api import MENTION, Slack, envelope_of, mention_of
from tests.support.workerd import ROOT, Background, environment


def test_the_example_answers_on_a_relay_with_default_settings(relay, tmp_path):
    with Slack() as slack:
        env = environment(relay, SLACK_BOT_TOKEN="xoxb-test", SLACK_API_URL=slack.base_url)
        with Background(tmp_path, sys.executable, ROOT / "examples/slack_bot.py", env=env) as bot:
            bot.wait_to_say("for bells")
            slack.fail("chat.postMessage", "internal_error")
            asked = [slack.say("C0ONE", MENTION), slack.say("D0DIRECT")]
            for said in (slack.say("C0ONE", "not for the bot"), mention_of(asked[0]), *asked):
                relay.slack(envelope_of(said)).raise_for_status()
            eventually(lambda: len(slack.posted) == 2)
            bot.process.send_signal(signal.SIGINT)
            bot.process.wait(20)
    assert sorted(post["thread_ts"] for post in slack.posted) == [said["ts"] for said in asked]
    assert bot.said.count("RELAY_SLACK_LIVE") == 1
