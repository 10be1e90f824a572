declare module "siphash" {
  const siphash: {
    /** SipHash-2-4. The key is four 32-bit words, lowest first. */
    hash_hex(key: ArrayLike<number>, message: Uint8Array): string;
  };
  export default siphash;
}
