// Shows each push, and opens its event on a tap. It caches nothing, and handles no fetch.

self.addEventListener("install", () => self.skipWaiting());

function contentOf(push) {
  try {
    const { title, body, navigate } = push.data.json().notification;
    return { title, body, navigate };
  } catch {
    // Safari ends a subscription whose pushes show nothing, so even this one shows something.
    return { title: "relay", body: "Something has happened.", navigate: "/" };
  }
}

self.addEventListener("push", (push) => {
  const { title, body, navigate } = contentOf(push);
  // With its link as its tag, a message that is sent twice is shown once.
  const options = { body, icon: "/static/icon.png", tag: navigate, renotify: true, data: { navigate } };
  push.waitUntil(self.registration.showNotification(title, options));
});

self.addEventListener("notificationclick", (tap) => {
  tap.notification.close();
  tap.waitUntil(self.clients.openWindow(tap.notification.data.navigate));
});
