export function loadCephes(): typeof import("cephes");
