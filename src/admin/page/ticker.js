// A worker that keeps time for the page, since a browser runs a hidden tab's own timers only once a minute.

setInterval(() => postMessage(null), 1000);
