// A reporter for `node --test`. Its own JUnit report names no file, and drops the failure of a parent test.
export default async function* (events) {
  for await (const { type, data } of events) {
    const error = data?.details?.error;
    if (type === "test:fail" || (type === "test:pass" && data.details?.type !== "suite")) {
      const outcome = data.skip || data.todo ? "skipped" : error ? "failed" : "passed";
      const partial = !!error && (data.name === data.file || !/^(testCode|subtests)/.test(error.failureType));
      const file = (data.file ?? "").replace(`${process.cwd()}/`, "");
      yield `${JSON.stringify([file, data.name, outcome, error?.message ?? "", partial])}\n`;
    }
  }
}
