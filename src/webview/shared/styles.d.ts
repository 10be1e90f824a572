/** esbuild gathers the style sheets that a page imports into its main.css. */
declare module "*.css";
