// A Bolt for JavaScript app that knows nothing of relay. It prints what its listeners hear.
const { App } = require("@slack/bolt");

const app = new App({
  token: process.env.SLACK_BOT_TOKEN,
  signingSecret: process.env.SLACK_SIGNING_SECRET,
  clientOptions: { slackApiUrl: process.env.SLACK_API_URL },
  logLevel: "error",
});

const listener =
  (name, act = () => {}) =>
  async (args) => {
    console.log(JSON.stringify([name, args.body]));
    await act(args);
  };

const errors = { response_action: "errors", errors: { size: "Choose a size." } };

app.message(listener("message"));
app.event("app_mention", listener("mention", ({ say }) => say("Heard you.")));
app.event("reaction_added", listener("reaction"));
app.event("team_join", listener("join"));
app.command("/order", listener("command", ({ ack, command }) => ack(command.text)));
app.action("more", listener("button", ({ ack }) => ack()));
app.view("order", listener("modal", ({ ack }) => ack(errors)));

app.start({ host: "127.0.0.1", port: Number(process.env.PORT) }).then(() => console.error("ready"));
