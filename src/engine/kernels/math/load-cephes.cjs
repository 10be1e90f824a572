// Only the CommonJS build compiles its WebAssembly synchronously. That takes 15 ms, so it waits until it is needed.
// eslint-disable-next-line @typescript-eslint/no-require-imports
exports.loadCephes = () => require("cephes");
