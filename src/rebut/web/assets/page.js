// What every view needs. The server does all the rendering.
"use strict";

const $ = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const main = document.querySelector("main");

// The server writes times in UTC, since it cannot know the reader's zone.
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short" };
const TIME_FORMATS = {
  date: new Intl.DateTimeFormat(undefined, { ...CLOCK, year: "numeric", month: "short", day: "numeric" }),
  clock: new Intl.DateTimeFormat(undefined, { ...CLOCK, second: "2-digit" }),
};

function showTimes(within) {
  for (const time of all("time[data-as]", within)) {
    time.textContent = TIME_FORMATS[time.dataset.as].format(new Date(time.dateTime));
  }
}

// Whether a key belongs to what has the focus: a field, or something that scrolls sideways.
function takesKeys(element) {
  if (element.matches("input:not(#step), textarea, select")) return true;
  return element.scrollWidth > element.clientWidth && getComputedStyle(element).overflowX === "auto";
}

showTimes(document);
